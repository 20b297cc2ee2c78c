"""A shared library runs in the environment of the app that links it, so it is tested in each."""

load("//tools/py:defs.bzl", "py_test")

def _test(name, env, sources, deps):
    py_test(
        name = name + "_test",
        timeout = "long",
        srcs = ["//shared/tests:%s_test.py" % source for source in sources],
        env = env,
        deps = ["//shared/tests:" + deps],
    )

def shared_tests(name, env):
    _test(name, env, ["data", "run", "storage", "store"], "framework_free")

def shared_outage_tests(name, env):
    _test(name, env, ["outage"], "framework_free")

def shared_tensorflow_tests(name, env):
    _test(name, env, ["tensorflow"], "tensorflow")
