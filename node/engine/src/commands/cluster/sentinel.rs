//! What Sentinel-aware clients ask to find the primary. Every node of a one-shard cluster can answer.

use slotwise_gossip::{Health, Node};
use slotwise_proto::commands::SentinelCommand;

use super::describe::View;
use crate::cluster::{host_to_dial, only_primary};
use crate::commands::prelude::*;

type Fields = Vec<(&'static str, String)>;

pub fn handle(command: SentinelCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use SentinelCommand::*;
    let view = View::new(cx)?;
    let topology = view.topology;
    let is_named = args.get(2).is_none_or(|name| name == view.settings.sentinel_master_name.as_bytes());
    match (command, only_primary(topology).filter(|_| is_named)) {
        (Help, _) => crate::commands::help::help(args, out)?,
        (MyId, _) => out.bulk(topology.myself().id.to_string()),
        (Masters, primary) => list(out, primary.map(|primary| describe_primary(&view, primary))),
        (GetMasterAddrByName, None) => out.null_array(),
        (GetMasterAddrByName, Some(primary)) => out.bulks([host(&view, primary), view.port(primary).to_string()]),
        (_, None) => return Err(CommandError::NoSuchPrimary),
        (Master, Some(primary)) => map(out, &describe_primary(&view, primary)),
        (Replicas | Slaves, Some(primary)) => {
            list(out, topology.replicas(topology.shard_of(primary)).map(|it| describe_replica(&view, it, primary)));
        }
        (Sentinels, Some(_)) => {
            let others = topology.nodes.iter().filter(|node| node.id != topology.myself().id);
            list(out, others.map(|node| describe(&view, node, node.id.to_string(), "sentinel")));
        }
    }
    Ok(())
}

fn host(view: &View<'_>, node: &Node) -> String {
    match host_to_dial(view.settings, node) {
        host if !host.is_empty() && view.cluster.external(view.session, node).is_none() => host.into(),
        _ => view.cluster.ip(view.session, node),
    }
}

fn describe(view: &View<'_>, node: &Node, name: String, role: &str) -> Fields {
    let down = match node.health {
        Health::Online => "",
        Health::Offline if role == "master" => "s_down,o_down,",
        _ => "s_down,",
    };
    vec![
        ("name", name),
        ("ip", host(view, node)),
        ("port", view.port(node).to_string()),
        ("runid", node.id.to_string()),
        ("flags", format!("{down}{role}")),
    ]
}

fn describe_primary(view: &View<'_>, primary: &Node) -> Fields {
    let shard = view.topology.shard_of(primary);
    let mut fields = describe(view, primary, view.settings.sentinel_master_name.clone(), "master");
    fields.extend([
        ("role-reported", "master".into()),
        ("config-epoch", shard.epoch.to_string()),
        ("num-slaves", view.topology.replicas(shard).count().to_string()),
        ("num-other-sentinels", (view.topology.nodes.len() - 1).to_string()),
        ("quorum", (shard.voters / 2 + 1).to_string()),
    ]);
    fields
}

fn describe_replica(view: &View<'_>, replica: &Node, primary: &Node) -> Fields {
    let mut fields = describe(view, replica, format!("{}:{}", host(view, replica), view.port(replica)), "slave");
    fields.extend([
        ("role-reported", "slave".into()),
        ("master-link-status", if replica.in_sync { "ok" } else { "err" }.into()),
        ("master-host", host(view, primary)),
        ("master-port", view.port(primary).to_string()),
        ("slave-priority", replica.profile.priority.to_string()),
        ("slave-repl-offset", replica.offset.to_string()),
    ]);
    fields
}

fn map(out: &mut Reply, fields: &Fields) {
    out.map(fields.len());
    fields.iter().flat_map(|(name, value)| [*name, value]).for_each(|text| out.bulk(text));
}

fn list(out: &mut Reply, nodes: impl IntoIterator<Item = Fields>) {
    out.counted(Reply::array, |out| nodes.into_iter().map(|fields| map(out, &fields)).count());
}
