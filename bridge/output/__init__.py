"""What conversion hands to Kafka's adapters, and what it asks of them."""
