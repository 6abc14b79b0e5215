"""What can be known of workflows without running them: loops, their ends, and indexes."""
