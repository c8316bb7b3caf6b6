import subprocess
import sys

SCRIPT = """
import sys
from leveret_core.user_modules import import_users
sys.path.append(sys.argv[1])
print(*(import_users(f"examples.{name}").WHOSE for name in ("nets", "mnist")))
"""


def test_a_users_folder_is_not_hidden_by_the_packages_that_opacus_installs(tmp_path):
    (tmp_path / "examples").mkdir()
    for name in ("nets", "mnist"):  # Opacus has the second too.
        (tmp_path / "examples" / f"{name}.py").write_text("WHOSE = 'mine'")
    ran = subprocess.run([sys.executable, "-P", "-c", SCRIPT, tmp_path], capture_output=True, text=True)
    assert ran.stdout.split() == ["mine", "mine"], ran.stderr
