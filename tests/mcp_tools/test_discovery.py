from importlib.util import find_spec

from towpath.harness.tools.discovery import module_of


def test_a_module_in_the_projects_folder_comes_before_one_beside_the_tools_in_every_process(folder):
    for name in (f"rates_{number}" for number in range(12)):
        root = folder / name
        (root / "billing").mkdir(parents=True)
        for file in ("billing/tools.py", f"billing/{name}.py", f"{name}.py"):
            (root / file).touch()
        module_of(root, root / "billing/tools.py")
        assert find_spec(name).origin == str(root / f"{name}.py")
