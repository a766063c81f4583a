"""What Swagger UI shows beyond the routes themselves."""
