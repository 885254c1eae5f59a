//! Which nodes make a shard: those that are least likely to fail together.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub host: String,
    pub zone: Option<String>,
}

impl Place {
    /// How bad it is for this node to share a shard with those: first by host, and then by zone.
    pub fn crowding<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> usize {
        const HOST: usize = 1 << 16;
        let cost = |other: &Self| {
            HOST * usize::from(other.host == self.host) + usize::from(self.zone.is_some() && other.zone == self.zone)
        };
        others.into_iter().map(cost).sum()
    }
}

/// Divides nodes, by their positions, into shards of equal size. Each shard starts with its primary.
pub fn arrange(places: &[Place], shard_count: usize) -> Vec<Vec<usize>> {
    let crowding = |node: usize, others: &[usize]| {
        places[node].crowding(others.iter().filter(|&&other| other != node).map(|&other| &places[other]))
    };
    let (mut shards, mut taken) = (vec![Vec::new(); shard_count], vec![false; places.len()]);
    // How crowded each node's host and zone are with the nodes that have been placed.
    let mut load = vec![0; places.len()];
    for turn in 0..places.len() {
        let shard = &mut shards[turn % shard_count];
        let left = (0..places.len()).filter(|&node| !taken[node]);
        let node = left.min_by_key(|&node| (crowding(node, shard), load[node])).expect("one is left");
        taken[node] = true;
        shard.push(node);
        load.iter_mut().zip(places).for_each(|(load, place)| *load += place.crowding([&places[node]]));
    }
    // The last replicas got whatever was left, so trade places wherever that parts two nodes of one shard.
    let seats: Vec<_> = (shard_count..places.len()).map(|turn| (turn % shard_count, turn / shard_count)).collect();
    for &(a, i) in &seats {
        for &(b, j) in seats.iter().filter(|&&(b, _)| b != a) {
            let cost = |shards: &[Vec<usize>]| crowding(shards[a][i], &shards[a]) + crowding(shards[b][j], &shards[b]);
            let (before, pair) = (cost(&shards), (shards[a][i], shards[b][j]));
            (shards[b][j], shards[a][i]) = pair;
            if cost(&shards) >= before {
                (shards[a][i], shards[b][j]) = pair;
            }
        }
    }
    shards
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn distinct(names: impl Iterator<Item = usize>) -> usize {
        names.collect::<HashSet<_>>().len()
    }

    #[test]
    fn a_shard_has_each_node_on_another_host_or_in_another_zone() {
        let by_host = |_: usize, group: usize| Place { host: group.to_string(), zone: None };
        let by_zone = |node: usize, group: usize| Place { host: node.to_string(), zone: Some(group.to_string()) };
        for place in [by_host, by_zone] {
            for (groups, size) in [(2, 2), (3, 2), (3, 3), (4, 2), (5, 3)] {
                let places: Vec<_> = (0..groups * size).map(|node| place(node, node / size)).collect();
                let shards = arrange(&places, groups);
                assert_eq!(distinct(shards.iter().map(|shard| shard[0] / size)), groups);
                shards.iter().for_each(|shard| assert_eq!(distinct(shard.iter().map(|node| node / size)), size));
            }
        }
    }

    #[test]
    fn one_host_keeps_the_order_given() {
        assert_eq!(arrange(&vec![Place { host: "a".into(), zone: None }; 4], 2), [[0, 2], [1, 3]]);
    }
}
