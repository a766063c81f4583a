// Three things that Swagger UI does badly by itself.
const mends = () => ({
  statePlugins: {
    oas3: {
      wrapActions: {
        // It would send one content type's body, such as a form's fields, as the next one's text.
        setRequestContentType: (original, { oas3Actions, oas3Selectors }) => (change) => {
          const { pathMethod } = change, before = oas3Selectors.requestContentType(...pathMethod);
          const result = original(change);
          if (before && before !== change.value) {
            oas3Actions.setRetainRequestBodyValueFlag({ value: false, pathMethod });
            oas3Actions.setRequestBodyValue({ value: undefined, pathMethod });
          }
          return result;
        },
      },
      // With no file chosen it would do nothing. Sent, the request gets an answer that says why.
      wrapSelectors: {
        validateBeforeExecute: () => () => true,
        validateShallowRequired: () => () => [],
      },
    },
  },
  wrapComponents: {
    // It would show an SVG as text.
    responseBody: (Original, { React }) => (props) =>
      props.contentType?.startsWith("image/svg")
        ? React.createElement("img", { src: `data:image/svg+xml,${encodeURIComponent(props.content)}`, alt: "The plot" })
        : React.createElement(Original, props),
  },
});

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
