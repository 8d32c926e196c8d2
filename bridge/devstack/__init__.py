"""Local services and a TDengine simulator, for the demo and the tests alone."""
