//! Equations between booleans, which can be taken back.

use std::ops::Not;

/// A variable or its negation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Literal(u32);

impl Literal {
    /// Variable 0 is the constant.
    pub const TRUE: Self = Self(0);

    pub fn new(variable: usize) -> Self {
        Self(2 * variable as u32)
    }

    fn variable(self) -> usize {
        self.0 as usize / 2
    }

    fn signed_as(self, other: Self) -> Self {
        Self(self.0 ^ (other.0 & 1))
    }
}

impl Not for Literal {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// A union-find forest in which each variable equals its parent, or its parent's negation.
pub(super) struct Parity {
    parents: Vec<Literal>,
    /// The variables whose parents changed since the last commit, with their old ones.
    trail: Vec<(u32, Literal)>,
}

impl Parity {
    pub fn new() -> Self {
        Self { parents: vec![Literal::TRUE], trail: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    /// Adds free variables, or drops the last ones, which no other may be linked to.
    pub fn resize(&mut self, len: usize) {
        self.parents.truncate(len);
        self.parents.extend((self.parents.len()..len).map(Literal::new));
    }

    fn link(&mut self, child: Literal, parent: Literal) {
        let old = std::mem::replace(&mut self.parents[child.variable()], parent.signed_as(child));
        self.trail.push((child.variable() as u32, old));
    }

    fn parent(&self, literal: Literal) -> Literal {
        self.parents[literal.variable()].signed_as(literal)
    }

    /// Literals that are known to be equal have one root, and those that are true have `TRUE`.
    pub fn root(&mut self, mut literal: Literal) -> Literal {
        loop {
            let parent = self.parent(literal);
            let grandparent = self.parent(parent);
            if parent == grandparent {
                return parent;
            }
            self.link(literal, grandparent);
            literal = grandparent;
        }
    }

    /// False if the two are known to differ.
    pub fn equate(&mut self, a: Literal, b: Literal) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        // The older variable stays the root, so the constant always is one.
        if a.variable() > b.variable() {
            self.link(a, b);
        } else if a.variable() < b.variable() {
            self.link(b, a);
        }
        a != !b
    }

    pub fn commit(&mut self) {
        self.trail.clear();
    }

    pub fn roll_back(&mut self) {
        for (variable, parent) in self.trail.drain(..).rev() {
            self.parents[variable as usize] = parent;
        }
    }
}
