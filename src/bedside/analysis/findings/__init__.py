"""What a report concludes, as data. All of it is worked out from figures that have passed the gate."""
