"""The corrected rules' resolver: which tests an order names, and whether a result on file is one of them."""
