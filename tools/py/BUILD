exports_files([
    "launcher.sh.tpl",
    "lock_test.py",
    "run_pytest.py",
])
