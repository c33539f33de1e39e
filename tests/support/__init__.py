"""What the tests share: real Redis servers, worker processes and waits on conditions."""
