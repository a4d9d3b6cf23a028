"""Real Apache Kafka, Redis and Neo4j on this machine, with no Docker and no root. Linux and macOS."""
