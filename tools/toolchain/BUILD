exports_files(["install.py"])
