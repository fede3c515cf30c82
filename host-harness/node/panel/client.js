// The dsh plugin's browser half: it shows the management page over dsh when a bare /pbot has given its address.

window.__ModuleLoader__.load({
  id: "pbot/dsh",
  factory: () => ({
    apply(ctx) {
      const ADDRESS = /\nPanel: (\/pbot\/[0-9a-f]{48}\/)$/;
      const create = (tag, style, fields) => {
        const element = Object.assign(document.createElement(tag), fields);
        element.style.cssText = style;
        return element;
      };
      let panel;

      function open(src) {
        panel?.remove();
        const size = "width: min(1400px, 96vw); height: 92dvh; max-width: none; max-height: none";
        const look = "padding: 0; border: 0; border-radius: 14px; overflow: hidden; box-shadow: 0 0 0 100vmax #0006";
        const own = create("dialog", `${size}; ${look}`, { ariaLabel: "pbot", onclose: () => own.remove() });
        own.onclick = (event) => event.target === own && own.close();
        own.append(create("iframe", "display: block; width: 100%; height: 100%; border: 0", { src, title: "pbot" }));
        document.body.append(own);
        own.showModal();
        panel = own;
      }

      ctx.on("command/executed", (_sessionId, name, result) => {
        const [, address] = (name === "pbot" && ADDRESS.exec(result.text ?? "")) || [];
        if (address) open(address);
      });
      ctx.effect(() => () => panel?.remove());
    },
  }),
});
