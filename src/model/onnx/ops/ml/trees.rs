//! Tree ensembles, in both of the standard's encodings. Each is a table with an attribute for each column.

use std::collections::{HashMap, HashSet};

use super::super::prelude::*;
use super::{TRANSFORMS, class_labels, classifier, numbers, regressor, transform};
use crate::ops::predict::forest::{Aggregate, Branch, Forest, Node, Tally, Test, Trees, Vote};

pub const OPS: &[TableLine] = &[
    ("ai.onnx.ml.TreeEnsembleRegressor", |s| {
        let aggregate = s.choice("aggregate_function", &AGGREGATES);
        let tally = Tally { aggregate, ..summing(s, s.size("n_targets", 1)) };
        regressor(s, trees_by_id(s, "target").and_then(|trees| Forest::new(trees, tally)), Some(DType::F32))
    }),
    ("ai.onnx.ml.TreeEnsembleClassifier", |s| {
        let labels = class_labels(s);
        let tally = Tally { classifies: true, ..summing(s, labels.len()) };
        classifier(s, trees_by_id(s, "class").and_then(|trees| Forest::new(trees, tally)), labels)
    }),
    ("ai.onnx.ml.TreeEnsemble", |s| regressor(s, numbered_forest(s), s.input(0))),
];

const AGGREGATES: [(&str, Aggregate); 4] =
    [("SUM", Aggregate::Sum), ("AVERAGE", Aggregate::Mean), ("MIN", Aggregate::Min), ("MAX", Aggregate::Max)];

/// In the order of their numbers. The test for membership comes next.
const TESTS: [(&str, Test); 6] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
];

fn sums_in_float32(s: &Site) -> bool {
    s.input(0) != Some(DType::F64)
}

fn summing(s: &Site, targets: usize) -> Tally {
    let (base, transform) = (numbers(s, "base_values"), transform(s));
    Tally {
        targets,
        aggregate: Aggregate::Sum,
        base,
        transform,
        classifies: false,
        sums_in_float32: sums_in_float32(s),
    }
}

fn columns<const N: usize>(s: &Site, prefix: &str, names: [&str; N]) -> [Vec<i64>; N] {
    names.map(|name| s.ints(&format!("{prefix}_{name}")).unwrap_or_default())
}

fn check_rows(count: usize, lengths: impl IntoIterator<Item = usize>) -> Result<()> {
    ensure!(lengths.into_iter().all(|len| len == count), Model, "attributes that differ in length");
    Ok(())
}

/// A number that is out of range becomes one that names nothing.
fn number(int: i64) -> u32 {
    int.try_into().unwrap_or(u32::MAX)
}

fn missing_flags(s: &Site) -> impl Fn(usize) -> bool + use<> {
    s.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let flags = s.ints("nodes_missing_value_tracks_true").unwrap_or_default();
    move |row| flags.get(row) == Some(&1)
}

/// The encoding up to version 3, where a node is named by its tree and its id, and a tree starts at its first node.
fn trees_by_id(s: &Site, vote_prefix: &str) -> Result<Trees> {
    let nodes = columns(s, "nodes", ["treeids", "nodeids", "featureids", "falsenodeids", "truenodeids"]);
    let votes = columns(s, vote_prefix, ["treeids", "nodeids", "ids"]);
    let (modes, thresholds) = (s.texts("nodes_modes").unwrap_or_default(), numbers(s, "nodes_values"));
    let (weights, passes_missing) = (numbers(s, &format!("{vote_prefix}_weights")), missing_flags(s));
    check_rows(modes.len(), nodes.iter().map(Vec::len).chain([thresholds.len()]))?;
    check_rows(weights.len(), votes.iter().map(Vec::len))?;
    let [tree_ids, ids, features, on_failing, on_passing] = nodes;

    let (mut trees, mut by_id, mut begun) = (Trees::default(), HashMap::new(), HashSet::new());
    let mut branch_rows = Vec::new();
    for (row, mode) in modes.iter().enumerate() {
        let node = if mode == "LEAF" {
            trees.leaves.push(Vec::new());
            Node::Leaf(trees.leaves.len() as u32 - 1)
        } else {
            branch_rows.push(row);
            Node::Branch(branch_rows.len() as u32 - 1)
        };
        by_id.insert([tree_ids[row], ids[row]], node);
        trees.roots.extend(begun.insert(tree_ids[row]).then_some(node));
    }
    let find = |id: [i64; 2]| by_id.get(&id).copied().unwrap_or(Node::Branch(u32::MAX));
    for row in branch_rows {
        let Some(&(_, test)) = TESTS.iter().find(|(name, _)| *name == modes[row]) else {
            bail!(Model, "the mode {}", modes[row]);
        };
        trees.branches.push(Branch {
            feature: number(features[row]),
            test,
            threshold: thresholds[row],
            passes_missing: passes_missing(row),
            next: [on_failing[row], on_passing[row]].map(|id| find([tree_ids[row], id])),
        });
    }
    for (row, &weight) in weights.iter().enumerate() {
        // Old converters also gave votes to branches, where they do not count.
        if let Node::Leaf(leaf) = find([votes[0][row], votes[1][row]]) {
            trees.leaves[leaf as usize].push(Vote { target: number(votes[2][row]) as usize, weight });
        }
    }
    Ok(trees)
}

/// The encoding from version 5 on, where branches and leaves are named by their places in tables of their own.
fn numbered_forest(s: &Site) -> Result<Forest> {
    let nodes = columns(s, "nodes", ["featureids", "falsenodeids", "truenodeids", "falseleafs", "trueleafs"]);
    let [modes, thresholds, weights, members] =
        ["nodes_modes", "nodes_splits", "leaf_weights", "membership_values"].map(|name| numbers(s, name));
    let [targets, roots] = ["leaf_targetids", "tree_roots"].map(|name| s.ints(name).unwrap_or_default());
    let (passes_missing, target_count) = (missing_flags(s), s.size("n_targets", 1));
    let aggregate = [Aggregate::Mean, Aggregate::Sum, Aggregate::Min, Aggregate::Max]
        .get(s.size("aggregate_function", 1));
    let Some((&aggregate, &(_, transform))) = aggregate.zip(TRANSFORMS.get(s.size("post_transform", 0)))
    else {
        bail!(Model, "an unknown aggregate or transform");
    };
    check_rows(modes.len(), nodes.iter().map(Vec::len).chain([thresholds.len()]))?;
    check_rows(weights.len(), [targets.len()])?;

    let mut trees = Trees::default();
    let mut sets = members.split(|member| member.is_nan());
    for (row, &mode) in modes.iter().enumerate() {
        let test = match TESTS.get(mode as usize) {
            Some(&(_, test)) => test,
            None if mode as usize == TESTS.len() => {
                trees.sets.push(sets.next().unwrap_or_default().to_vec());
                Test::Member(trees.sets.len() as u32 - 1)
            }
            None => bail!(Model, "the mode {mode}"),
        };
        let next = [1, 2].map(|side| match nodes[side + 2][row] {
            0 => Node::Branch(number(nodes[side][row])),
            _ => Node::Leaf(number(nodes[side][row])),
        });
        let (feature, threshold) = (number(nodes[0][row]), thresholds[row]);
        trees.branches.push(Branch { feature, test, threshold, passes_missing: passes_missing(row), next });
    }
    let leaf = |(target, weight)| vec![Vote { target: number(target) as usize, weight }];
    trees.leaves = targets.into_iter().zip(weights).map(leaf).collect();
    trees.roots = roots.into_iter().map(|root| Node::Branch(number(root))).collect();
    let (base, sums_in_float32) = (Vec::new(), sums_in_float32(s));
    Forest::new(
        trees,
        Tally { targets: target_count, aggregate, base, transform, classifies: false, sums_in_float32 },
    )
}
