"""What any numerical program needs: array types, threads, progress and limits."""
