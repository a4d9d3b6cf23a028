"""Real Apache Kafka and Redis on this machine, with no Docker and no root. Linux and macOS."""
