exports_files([
    "install.py",
    "python.conda.lock",
])
