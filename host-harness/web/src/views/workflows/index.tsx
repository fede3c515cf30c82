// The library: saved workflows, and the members that they are made of.

import { Download, Plus, Upload, Workflow as WorkflowIcon } from "lucide-preact";
import { unannounced, useLoad } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import { download, read } from "../../lib/transport.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { Avatar, Button, Empty, Loaded, Tabs } from "../../ui/basics.tsx";
import { openDialog } from "../../ui/dialog.tsx";
import { Heading, Item, List, Split } from "../../ui/layout.tsx";
import { MemberDetail, outline, routeOf, WorkflowDetail } from "./detail.tsx";
import { MemberEditor, WorkflowEditor } from "./editors.tsx";
import { ImportDialog, type Library } from "./transfer.tsx";
import { t } from "./words.ts";

async function readLibrary(): Promise<Library> {
  const parts = await Promise.all(["list", "members"].map((action) => read<object>("workflow", { action })));
  return Object.assign({}, ...parts);
}

function Shelves({ library, path: [section, id] }: { library: Library; path: string[] }) {
  const showsMembers = section === "members";
  const member = showsMembers ? library.members.find((member) => member.id === id) : undefined;
  const workflow = showsMembers ? undefined : library.workflows.find((workflow) => workflow.id === id);
  const [addLabel, none, pick, about] = showsMembers
    ? [t.addMember, t.noMembers, t.pickMember, t.aboutMembers]
    : [t.add, t.none, t.pick, t.about];
  const add = () => openDialog(showsMembers ? <MemberEditor /> : <WorkflowEditor library={library.members} />);
  const bring = () => openDialog(<ImportDialog library={library} />);
  const backUp = async () => download("pbot.definitions.json", await read("workflow", { action: "backup" }));
  const [saved, members] = [link("workflows"), link("workflows", "members")];
  const items = showsMembers
    ? library.members.map((one) => (
        <Item
          key={one.id}
          href={link("workflows", "members", one.id)}
          isCurrent={one === member}
          title={one.name}
          lead={<Avatar name={one.name} />}
        >
          {routeOf(one)}
        </Item>
      ))
    : library.workflows.map((one) => (
        <Item key={one.id} href={link("workflows", "saved", one.id)} isCurrent={one === workflow} title={one.name}>
          {outline(one)}
        </Item>
      ));
  const list = (
    <>
      <Heading title={t.title}>
        <Button kind="quiet" icon={Download} label={t.backup} onClick={backUp} />
        <Button kind="quiet" icon={Upload} label={t.import} onClick={bring} />
        <Button icon={Plus} label={addLabel} onClick={add} />
      </Heading>
      <Tabs
        label={t.sections}
        current={showsMembers ? members : saved}
        tabs={[
          [saved, t.title],
          [members, t.library],
        ]}
      />
      <List label={showsMembers ? t.library : t.title} after={items.length === 0 && <p>{none}</p>}>
        {items}
      </List>
    </>
  );
  return (
    <Split isOpen={Boolean(member ?? workflow)} list={list}>
      {member && <MemberDetail key={id} member={member} library={library} />}
      {workflow && <WorkflowDetail key={id} workflow={workflow} library={library} />}
      {!member && !workflow && (
        <Empty icon={WorkflowIcon} title={items.length > 0 ? pick : none} text={about}>
          <Button icon={Upload} onClick={bring}>
            {t.import}
          </Button>
          <Button kind="primary" icon={Plus} onClick={add}>
            {addLabel}
          </Button>
        </Empty>
      )}
    </Split>
  );
}

function Page({ path }: ViewProps) {
  const query = useLoad("library", readLibrary, unannounced);
  return <Loaded query={query}>{(library) => <Shelves library={library} path={path} />}</Loaded>;
}

export const workflows: View = { id: "workflows", icon: WorkflowIcon, title: () => t.title, Page };
