"""Data that is named by an address: a database's query, or objects in S3. It is read once, and held in memory."""
