from tests.support.sdk import own_home

__all__ = ["own_home"]
