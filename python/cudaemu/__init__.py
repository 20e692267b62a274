"""The Python side of cudaemu: its command, and what it does for the clients that a program imports."""
