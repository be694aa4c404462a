// What JupyterLab leaves out for a reader: a picture's alt text, whole words in an error or a
// listing, and widgets that grow on a projector.
const PNG = "image/png";

export function install({ rendermime }) {
  const factory = rendermime.getFactory(PNG);
  const create = factory.createRenderer;
  factory.createRenderer = (options) => {
    const renderer = create(options);
    const render = renderer.renderModel.bind(renderer);
    renderer.renderModel = async (model) => {
      await render(model);
      const alt = model.metadata[PNG]?.alt ?? model.data["text/plain"];
      if (alt) renderer.node.querySelector("img")?.setAttribute("alt", alt);
    };
    return renderer;
  };

  document.head.appendChild(document.createElement("style")).textContent = `
    .jp-Notebook .jp-OutputArea-output pre { word-break: normal; overflow-wrap: anywhere; }
    .jp-Notebook .jp-OutputArea-output.jp-RenderedMarkdown pre { max-height: 36em; overflow: auto; }
    .jp-Notebook .jp-OutputArea-output.jp-RenderedMarkdown pre code { white-space: pre; }
    .pubsub-still { opacity: 0.8; }
    .pubsub-still a.button {
      display: inline-block; margin: 0.3em 0.5em 0.2em 0; padding: 0.15em 0.8em;
      border: 1px solid #8a8a8a; border-radius: 4px;
    }
    .jp-mod-presentationMode .jp-Notebook {
      --jp-widgets-font-size: var(--jp-content-presentation-font-size1);
      --jp-widgets-inline-label-width: 100px;
      --jp-widgets-inline-width: 360px;
    }`;
}
