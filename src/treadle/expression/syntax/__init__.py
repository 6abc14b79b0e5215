"""From text to a typed `Term`, in one pass: the scope says where a name ends, and types say where an argument does."""
