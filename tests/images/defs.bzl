"""How an app's image joins the test that runs it."""

load("//tools/py:defs.bzl", "py_test")

def image_test(name, image, more_flags = []):
    """`more_flags` go to the trainer, which runs its demo."""
    py_test(
        name = name,
        timeout = "eternal",
        srcs = ["//tests/images:image_test.py"],
        args = ["--param=image=%s" % image[2:].replace(":", "/"), "'--param=flags=%s'" % " ".join(more_flags)],
        data = [image],
        env = "@deploy_tools_env",
        # It makes a sandbox of its own.
        tags = ["manual", "no-sandbox"],
    )
