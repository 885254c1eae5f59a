//! Long strings and messages, which are stored and sent without being copied.

use slotwise_proto::resp::encode_request;
use slotwise_tests::Node;

const LEN: usize = 3_000_000;

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

#[test]
fn a_reply_keeps_the_value_that_it_read() {
    let node = Node::start(&[]);
    let (mut client, old) = (node.client(), "a".repeat(LEN));
    let new = format!("b{}", &old[1..]);
    client.ok(&format!("SET long {old}"));
    let requests = "GET long\nCLIENT REPLY SKIP\nGET long\nSETRANGE long 0 b\nMGET long none long\n\
                    MULTI\nGET long\nEXEC\nEVAL \"return #redis.call('GET','long')\" 0\nDEL long\nQUIT\n";
    client.send_raw(requests.as_bytes());
    let (old, new) = (bulk(&old), bulk(&new));
    let expected =
        format!("{old}:{LEN}\r\n*3\r\n{new}$-1\r\n{new}+OK\r\n+QUEUED\r\n*1\r\n{new}:{LEN}\r\n:1\r\n+OK\r\n");
    assert!(client.read_until_closed() == expected);
}

#[test]
fn pipelined_long_values_are_kept_whole_and_can_be_edited() {
    let node = Node::start(&[]);
    let (mut client, mut requests, mut expected) = (node.client(), Vec::new(), String::new());
    for (letter, len) in ('a'..).zip([LEN, 98_303, 98_304, 131_072, 7, 1 << 20, 1 << 20, 200_000]) {
        let (key, value) = (letter.to_string(), format!("<{}>", letter.to_string().repeat(len - 2)));
        encode_request(&mut requests, ["SET", &key, &value, "EX", "1000"]);
        requests.extend(format!("COPY {key} copy REPLACE\nAPPEND {key} !\nMGET {key} copy\n").bytes());
        expected += &format!("+OK\r\n:1\r\n:{}\r\n*2\r\n{}{}", len + 1, bulk(&format!("{value}!")), bulk(&value));
    }
    client.send_raw(&[&requests[..], b"QUIT\n"].concat());
    assert!(client.read_until_closed() == expected + "+OK\r\n");
}

#[test]
fn every_subscriber_gets_long_and_short_messages_in_order() {
    let node = Node::start(&[]);
    let (mut publisher, mut subscribers) = (node.client(), [node.client(), node.client()]);
    subscribers.iter_mut().for_each(|subscriber| _ = subscriber.call("SUBSCRIBE news"));
    let mut expected = String::new();
    for (letter, len) in ('a'..='z').cycle().zip([5, 2000, 1024, LEN, 7].into_iter().chain([1500; 700])) {
        let message = letter.to_string().repeat(len);
        assert_eq!(publisher.integer(&format!("PUBLISH news {message}")), 2);
        expected += &format!("*3\r\n{}", ["message", "news", &message].map(bulk).concat());
    }
    expected += "+OK\r\n";
    for mut subscriber in subscribers {
        subscriber.send_raw(b"QUIT\r\n");
        assert!(subscriber.read_until_closed() == expected);
    }
}

#[test]
fn a_client_that_has_sent_its_last_gets_every_reply_over_several_turns() {
    let node = Node::start(&[]);
    let (mut client, value) = (node.client(), "x".repeat(4000));
    client.ok(&format!("SET k {value}"));
    client.send_raw("GET k\r\n".repeat(1000).as_bytes());
    client.connection.stream.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(client.read_until_closed() == format!("$4000\r\n{value}\r\n").repeat(1000));
}
