"""The wire contract: the schemas in avro/, and the types that mirror them."""
