"""Sort Story (Agrawal, Chandrasekaran, Batra, Parikh and Bansal, 2016)."""
