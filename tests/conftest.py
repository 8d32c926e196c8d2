pytest_plugins = [
    "tests.support.services",
    "tests.support.tdengine",
    "tests.support.left_out",
    "tests.support.browser",
]
