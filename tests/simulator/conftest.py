from tests.support.tdengine import REAL_URL

# Without a real server there is nothing to compare the simulator with.
collect_ignore = [] if REAL_URL else ["test_against_real.py"]
