const mends = () => ({});
window.ui = SwaggerUIBundle({
  url: documentAddress,
  dom_id: "#swagger-ui",
  deepLinking: true,
  displayRequestDuration: true,
  persistAuthorization: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  plugins: [mends],
});
