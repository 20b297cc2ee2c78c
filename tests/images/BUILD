exports_files(["image_test.py"])
