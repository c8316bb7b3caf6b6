import threading

import joblib

from leveret_core.vertical.network.layer import _in_threads


def test_the_guests_threads_for_its_hosts_can_spread_work_at_the_same_time():
    """One host's call ends, which shuts its backend, while another's still has tasks to hand out."""
    begun, ended = threading.Event(), threading.Event()

    def slow_tasks():
        for number in range(20):
            if number == 1:
                begun.set()
                assert ended.wait(120)
            yield joblib.delayed(abs)(-number)

    def work(host):
        if host == "slow":
            return sum(joblib.Parallel()(slow_tasks()))
        assert begun.wait(120)
        total = sum(joblib.Parallel()(joblib.delayed(abs)(-number) for number in range(5)))
        ended.set()
        return total

    with joblib.parallel_config("loky", n_jobs=2):
        assert _in_threads(work, ["slow", "quick"], in_process=False) == [190, 10]
