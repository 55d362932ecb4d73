//! Ensembles of decision trees.

use std::ops::RangeInclusive;
use std::slice::ChunksExact;

use super::Predictor;
use super::scores::{Single, Transform, best};
use crate::error::{Result, ensure};

/// Stands for the score of a target that no leaf has voted for.
const UNSCORED: f64 = f64::NAN;

/// How a feature is compared with a threshold.
#[derive(Clone, Copy)]
pub enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// It is in the set of this number.
    Member(u32),
}

#[derive(Clone, Copy)]
pub enum Node {
    Branch(u32),
    Leaf(u32),
}

pub struct Branch {
    pub feature: u32,
    pub test: Test,
    pub threshold: f64,
    pub passes_missing: bool,
    /// Where a row goes that fails the test, and one that passes.
    pub next: [Node; 2],
}

#[derive(Clone, Copy)]
pub struct Vote {
    pub target: usize,
    pub weight: f64,
}

#[derive(Default)]
pub struct Trees {
    pub roots: Vec<Node>,
    pub branches: Vec<Branch>,
    pub leaves: Vec<Vec<Vote>>,
    pub sets: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aggregate {
    Sum,
    Mean,
    Min,
    Max,
}

/// What becomes of the votes.
pub struct Tally {
    pub targets: usize,
    pub aggregate: Aggregate,
    /// Added to the targets in turn. It may be empty.
    pub base: Vec<f64>,
    pub transform: Transform,
    /// Whether the targets are classes. The number of the best one then follows the scores.
    pub classifies: bool,
    /// Sums are rounded as onnxruntime's are, since the votes of a random forest often tie.
    pub sums_in_float32: bool,
}

pub struct Forest {
    trees: Trees,
    tally: Tally,
    features: usize,
    /// With two classes, exporters give all votes to the first target, and mean the second class by them.
    single: Option<Single>,
}

impl Trees {
    fn check(&self, targets: usize) -> Result<()> {
        let children = || self.branches.iter().flat_map(|branch| branch.next);
        let exists = |node: Node| match node {
            Node::Branch(number) => (number as usize) < self.branches.len(),
            Node::Leaf(number) => (number as usize) < self.leaves.len(),
        };
        ensure!(
            children().chain(self.roots.iter().copied()).all(exists),
            Model,
            "a node that does not exist"
        );
        let are_in_range = self.leaves.iter().flatten().all(|vote| vote.target < targets);
        ensure!(are_in_range, Model, "a vote for a target that does not exist");

        // Branches without parents are taken away, until only cycles can be left.
        let as_branch =
            |node: Node| if let Node::Branch(number) = node { Some(number as usize) } else { None };
        let mut parents = vec![0; self.branches.len()];
        children().filter_map(as_branch).for_each(|child| parents[child] += 1);
        let mut orphans: Vec<_> = (0..parents.len()).filter(|&branch| parents[branch] == 0).collect();
        while let Some(orphan) = orphans.pop() {
            for child in self.branches[orphan].next.into_iter().filter_map(as_branch) {
                parents[child] -= 1;
                orphans.extend((parents[child] == 0).then_some(child));
            }
        }
        ensure!(parents.iter().all(|&count| count == 0), Model, "a tree with a cycle");
        Ok(())
    }

    fn votes(&self, mut node: Node, row: &[f64]) -> &[Vote] {
        loop {
            let branch = match node {
                Node::Branch(number) => &self.branches[number as usize],
                Node::Leaf(number) => return &self.leaves[number as usize],
            };
            let (x, threshold) = (row[branch.feature as usize], branch.threshold);
            let passes = match branch.test {
                Test::AtMost => x <= threshold,
                Test::Below => x < threshold,
                Test::AtLeast => x >= threshold,
                Test::Above => x > threshold,
                Test::Equal => x == threshold,
                Test::Unequal => x != threshold,
                Test::Member(set) => self.sets[set as usize].contains(&x),
            };
            node = branch.next[usize::from(passes | (branch.passes_missing & x.is_nan()))];
        }
    }
}

impl Forest {
    pub fn new(trees: Trees, tally: Tally) -> Result<Self> {
        trees.check(tally.targets)?;
        let (targets, bases) = (tally.targets, tally.base.len());
        let is_binary = tally.classifies && targets == 2;
        let fits = targets > 0 && (bases == 0 || bases == targets || (bases == 1 && is_binary));
        ensure!(fits, Model, "{bases} base values for {targets} targets");
        let votes = || trees.leaves.iter().flatten();
        let kind = if votes().all(|vote| vote.weight >= 0.0) { Single::Probability } else { Single::Margin };
        let single = (is_binary && bases < 2 && votes().all(|vote| vote.target == 0)).then_some(kind);
        let features = trees.branches.iter().map(|branch| branch.feature as usize + 1).max().unwrap_or(1);
        Ok(Self { trees, tally, features, single })
    }

    fn rounded(&self, sum: f64) -> f64 {
        if self.tally.sums_in_float32 { f64::from(sum as f32) } else { sum }
    }

    fn count(&self, Vote { target, weight }: Vote, scores: &mut [f64]) {
        let score = scores[target];
        scores[target] = match self.tally.aggregate {
            _ if score.is_nan() => weight,
            Aggregate::Sum | Aggregate::Mean => self.rounded(score + weight),
            Aggregate::Min => score.min(weight),
            Aggregate::Max => score.max(weight),
        };
    }

    fn finish(&self, out: &mut [f64]) {
        let Tally { targets, aggregate, ref base, transform, classifies, .. } = self.tally;
        let or_zero = |score: f64| if score.is_nan() { 0.0 } else { score };
        if let Some(single) = self.single {
            let score = self.rounded(or_zero(out[0]) + base.first().unwrap_or(&0.0));
            out[..2].copy_from_slice(&single.spread(score, transform));
            out[2] = single.is_positive(score).into();
            return;
        }
        let (scores, class) = out.split_at_mut(targets);
        if aggregate == Aggregate::Mean {
            scores.iter_mut().for_each(|score| *score /= self.trees.roots.len() as f64);
        }
        scores.iter_mut().zip(base).for_each(|(score, base)| *score = self.rounded(or_zero(*score) + base));
        // Among more than two classes, one without a vote cannot win.
        let best_voted_for = best(scores);
        scores.iter_mut().for_each(|score| *score = or_zero(*score));
        class.fill(if targets > 2 { best_voted_for } else { best(scores) } as f64);
        if classifies { transform.apply(scores) } else { transform.apply_to_targets(scores) }
    }
}

impl Predictor for Forest {
    fn features(&self) -> RangeInclusive<usize> {
        self.features..=usize::MAX
    }

    fn width(&self) -> usize {
        self.tally.targets + usize::from(self.tally.classifies)
    }

    fn cost(&self) -> usize {
        80 * self.trees.roots.len() + 20 * self.width()
    }

    fn predict(&self, rows: ChunksExact<f64>, out: &mut [f64]) {
        out.fill(UNSCORED);
        for &root in &self.trees.roots {
            for (row, scores) in rows.clone().zip(out.chunks_exact_mut(self.width())) {
                self.trees.votes(root, row).iter().for_each(|&vote| self.count(vote, scores));
            }
        }
        out.chunks_exact_mut(self.width()).for_each(|out| self.finish(out));
    }
}
