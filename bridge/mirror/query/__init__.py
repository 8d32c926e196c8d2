"""What reading a query topic (`CREATE TOPIC ... AS SELECT`) needs beyond reading any other topic."""
