"""What can be asked, and the one path by which every question is answered."""
