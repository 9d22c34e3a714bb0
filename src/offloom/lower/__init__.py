"""From loops with proven properties to threads, vectors and explicit memory."""
