"""From a typed `Term` to a closure. Whatever the types and literals decide is decided here, once."""
