from tests.deploy.metrics_page import PAGE, current_page


def test_the_table_is_current():
    assert PAGE.read_text() == current_page(), "Run: python -m tests.deploy.metrics_page"
