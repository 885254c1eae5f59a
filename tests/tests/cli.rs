//! `slotwise up` and `slotwise cluster`.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use redis::Commands;
use redis::cluster::ClusterClient;
use slotwise_tests::{Node, Ports, Process, cli_error, cluster_node, form_cluster, run_cli, slotwise, wait_until};
use tempfile::TempDir;

/// Room for the router's port and six nodes.
const PORTS: u16 = 7;

fn up(dir: &Path, ports: &Ports) -> Process {
    up_by(&mut slotwise(), dir, ports)
}

fn up_by(program: &mut Command, dir: &Path, ports: &Ports) -> Process {
    let mut process = Process::spawn(program.args(["up", "--port", &ports.first().to_string()]).current_dir(dir));
    wait_until("the cluster is up", || {
        assert_eq!(process.status(), None);
        process.output().contains("The cluster is up")
    });
    process
}

fn connect(ports: &Ports) -> redis::cluster::ClusterConnection {
    ClusterClient::new([("127.0.0.1", ports.first() + 1)]).unwrap().get_connection().unwrap()
}

fn is_any_listening(ports: &Ports) -> bool {
    (ports.first()..ports.first() + PORTS).any(|port| TcpStream::connect(("127.0.0.1", port)).is_ok())
}

#[test]
fn up_serves_a_cluster_client_stops_on_ctrl_c_and_resumes() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(PORTS));
    let mut cluster = up(dir.path(), &ports);
    let mut client = connect(&ports);
    (0..200).for_each(|n| client.set(format!("key{n}"), n).unwrap());
    (0..200).for_each(|n| assert_eq!(client.get(format!("key{n}")), Ok(n)));
    assert_eq!(slotwise_tests::Client::connect(([127, 0, 0, 1], ports.first()).into()).integer("DBSIZE"), 200);

    let folder = dir.path().join("slotwise-data").display().to_string();
    assert!(cli_error(&["up", "--dir", &folder]).contains("another `slotwise up` is running"));
    cluster.signal("INT");
    assert!(cluster.wait().success());
    assert!(!is_any_listening(&ports));
    assert!(cli_error(&["up", "--dir", &folder, "--shards", "4"]).contains("made with --shards 3"));

    let other_ports = Ports::reserve(PORTS);
    let mut cluster = up(dir.path(), &other_ports);
    let mut client = connect(&other_ports);
    (0..200).for_each(|n| assert_eq!(client.get(format!("key{n}")), Ok(n)));
    cluster.kill();
    wait_until("the nodes have stopped with their parent", || !is_any_listening(&other_ports));
}

#[test]
fn up_outlives_its_terminal_under_nohup() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(PORTS));
    let mut cluster = up_by(Command::new("nohup").arg(slotwise().get_program()), dir.path(), &ports);
    cluster.signal("HUP");
    let mut client = connect(&ports);
    (0..200).for_each(|n| client.set(format!("key{n}"), n).unwrap());
    cluster.signal("TERM");
    assert!(cluster.wait().success(), "a second signal would have ended it at once");
}

#[test]
fn up_names_what_stops_it() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(PORTS));
    let (folder, port) = (dir.path().display().to_string(), ports.first().to_string());
    assert!(cli_error(&["up", "--dir", &folder, "--shards", "0"]).contains("--shards"));
    assert!(cli_error(&["up", "--dir", &folder, "--port", "65000"]).contains("--port to be at most"));
    assert!(cli_error(&["up", "--dir", "/dev/null/data"]).contains("/dev/null/data"));

    std::fs::create_dir(dir.path().join("node-2")).unwrap();
    std::fs::write(dir.path().join("node-2/nodes.conf"), "nonsense").unwrap();
    let message = cli_error(&["up", "--dir", &folder, "--port", &port]);
    assert!(message.contains("node-2/node.log") && message.contains("nodes.conf"), "{message}");
    assert!(!is_any_listening(&ports));

    let _taken = TcpListener::bind(("127.0.0.1", ports.first() + 2)).unwrap();
    let message = cli_error(&["up", "--dir", &folder, "--port", &port]);
    assert!(message.contains(&format!("cannot use port {}", ports.first() + 2)), "{message}");
}

#[test]
fn create_changes_nothing_unless_every_node_is_fit_and_the_user_agrees() {
    let nodes = [cluster_node(&[]), cluster_node(&[]), Node::start(&[]), cluster_node(&["--requirepass", "secret"])];
    let [fresh, used, standalone, locked] = nodes.each_ref().map(|node| node.address().to_string());
    nodes[1].client().ok("CLUSTER ADDSLOTS 1");
    let unused = Ports::reserve(1);
    let (nobody, alias) = (format!("127.0.0.1:{}", unused.first()), format!("localhost:{}", nodes[0].port()));
    for (second, expected) in [
        (&*used, "already has slots"),
        (&standalone, "--cluster-enabled yes"),
        (&locked, "wants a password"),
        (&nobody, "cannot connect to"),
        (&alias, "are the same node"),
        ("no-port", "expected HOST:PORT"),
        ("--replicas=1", "1 node cannot be divided into shards of a primary and 1 replica"),
    ] {
        let message = cli_error(&["cluster", "create", "--yes", &fresh, second]);
        assert!(message.contains(expected), "{message}");
    }
    assert!(cli_error(&["cluster", "create", &fresh]).contains("pass --yes"));
    assert_eq!(nodes[0].client().field("CLUSTER INFO", "cluster_slots_assigned"), "0");
    assert!(run_cli(&["cluster", "create", "--yes", "--password", "secret", &locked]).status.success());
}

#[test]
fn a_password_comes_from_the_options_and_then_from_variables_that_are_not_empty() {
    let (open, locked) = (Node::start(&[]), Node::start(&["--requirepass", "secret"]));
    let [right, wrong, wide] = ["right", "wrong", "wide"].map(|name| locked.dir().join(name).display().to_string());
    for (file, bytes) in [(&right, &b"secret\r\n"[..]), (&wrong, b"other"), (&wide, b"\xff\xfes\0\r\0\n\0")] {
        std::fs::write(file, bytes).unwrap();
    }
    let is_ready = |node: &Node, options: &[&str], file: &str| {
        let mut ready = slotwise();
        ready.args(["ready", &node.address().to_string()]).args(options);
        ready.env("SLOTWISE_PASSWORD", "").env("SLOTWISE_PASSWORD_FILE", file).output().unwrap().status.success()
    };
    assert!(is_ready(&open, &[], ""));
    assert!(is_ready(&locked, &[], &right) && !is_ready(&locked, &[], &wrong));
    assert!(is_ready(&locked, &["--password", "secret"], &wrong));
    assert!(Node::refusal(&["--requirepass-file", &wide]).contains("UTF-16"));
}

#[test]
fn a_router_refuses_certificates_that_it_would_not_use() {
    let seed = format!("127.0.0.1:{}", Ports::reserve(1).first());
    let message = cli_error(&["router", "--seeds", &seed, "--tls-ca-cert-file", "ca.crt"]);
    assert!(message.contains("give --tls-port, --tls-cluster or both"), "{message}");
}

#[test]
fn status_reports_a_dead_shard_in_text_json_and_its_exit_code() {
    let mut nodes = form_cluster(3, 0, &[]);
    let address = nodes[0].address().to_string();
    let json =
        || serde_json::from_slice::<serde_json::Value>(&run_cli(&["cluster", "status", &address, "--json"]).stdout);
    let status = json().unwrap();
    assert_eq!(status["serving"], true);
    assert_eq!(status["shards"][1]["slots"], serde_json::json!([[5461, 10922]]));
    assert_eq!(status["shards"][1]["nodes"][0]["id"], nodes[1].id());

    nodes[1].kill();
    nodes[0].wait_for_cluster("cluster_state", "fail");
    assert_eq!(json().unwrap()["shards"][1]["nodes"][0]["state"], "offline");
    let output = run_cli(&["cluster", "status", &address]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("10922 of 16384 slots are served"));
}
