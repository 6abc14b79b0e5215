"""What the HTTP APIs read (`view`) and write (`writer`), and the commit that their writes share (`batching`)."""
