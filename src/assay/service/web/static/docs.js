// A file of its own, because the Content-Security-Policy allows no inline script.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#viewer", validatorUrl: null });
