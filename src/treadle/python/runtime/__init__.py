"""An app in this process: its engine, its functions' bodies, and the threads that run them."""
