//! Identical code folding: which functions could share one copy, and what that would save.
//!
//! ```text
//! even(n) = n == 0 || odd(n - 1)      gerade(n)   = n == 0 || ungerade(n - 1)
//! odd(n)  = n != 0 && even(n - 1)     ungerade(n) = n != 0 && gerade(n - 1)
//! ```
//!
//! `even` equals `gerade` only if `odd` equals `ungerade`, and the other way round. So the search
//! starts from hope: each family is written as a shape that leaves out which functions it
//! names, equal shapes make a class, and classes are split until the members of each name the
//! same classes.
//!
//! That is done twice. If addresses may merge, `&even` equals `&gerade`. If they may not, only
//! calls compare by class, and what is still equal then is safe to fold.

mod anchors;
mod candidates;
mod code;
mod collectors;
mod exceptions;
mod places;
mod refine;
mod shape;
mod shared;
mod taken;

pub use collectors::{Collectors, Savings};
pub use shared::SharedCode;

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::code::outside;
use candidates::Candidates;
use refine::Partition;
use shape::{Shape, Use};

/// What folding identical functions would do to one binary.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Folding {
    /// Those that save the most come first; ties are in address order.
    pub groups: Vec<TwinGroup>,
    /// How many functions look like another but were not fully understood, and so are in no group.
    pub not_understood: u64,
    /// What the linker or the compiler has folded already.
    pub already_shared: SharedCode,
    /// Which tool would make the folds.
    pub collectors: Collectors,
}

/// Two or more functions that are identical, fragments included.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TwinGroup {
    /// The bytes of code in one member and its fragments.
    pub size: u64,
    /// In address order.
    pub members: Vec<Twin>,
}

/// One member of a [`TwinGroup`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Twin {
    /// The main function of the family.
    pub function: FunctionId,
    /// Whether code or data holds its address, or it is exported.
    pub address_taken: bool,
    /// Whether the dynamic symbol table names it.
    pub exported: bool,
    /// The member that can replace it without any two addresses becoming equal.
    pub folds_safely_into: Option<FunctionId>,
}

impl TwinGroup {
    /// How many members could go if addresses may merge: all but one.
    pub fn folds(&self) -> u64 {
        self.members.len() as u64 - 1
    }

    /// How many members could go with every address that the program can see kept distinct.
    pub fn safe_folds(&self) -> u64 {
        let members = self.members.iter();
        members.filter_map(|twin| twin.folds_safely_into).count() as u64
    }

    /// The bytes of [`Self::folds`].
    pub fn saved_bytes(&self) -> u64 {
        self.size * self.folds()
    }

    /// The bytes of [`Self::safe_folds`].
    pub fn safe_saved_bytes(&self) -> u64 {
        self.size * self.safe_folds()
    }
}

impl Folding {
    /// Finds the identical functions, on the current rayon thread pool.
    ///
    /// ```
    /// use boltlite::{Binary, BinaryContext, icf::Folding};
    ///
    /// let binary = Binary::open("inputs/twins/bin")?;
    /// let context = BinaryContext::analyze(&binary)?;
    /// let folding = Folding::find(&context);
    /// for twin in &folding.groups[0].members {
    ///     println!("{}", context.function(twin.function).display_name());
    /// }
    /// assert!(folding.total(|group| group.safe_saved_bytes()) > 0);
    /// # Ok::<(), boltlite::LoadError>(())
    /// ```
    pub fn find(context: &BinaryContext<'_>) -> Self {
        let code = &context.program().scanner.ranges.code;
        let pointers = outside::of_data(context, |_, target| code.contains(&target));
        let Candidates {
            shapes,
            not_understood,
        } = Candidates::of(context, &pointers);
        let (merged, strict) = classify(context, &shapes);
        let twins = shapes
            .iter()
            .map(|it| it.main)
            .filter(|&main| !merged.is_alone(node(main)));
        let mut grouped = Vec::from_iter(
            twins
                .clone()
                .map(|main| (merged.class_of(node(main)), main)),
        );
        grouped.par_sort_unstable();
        let exposure = taken::Exposure::of(context, &pointers, twins);
        let mut groups: Vec<TwinGroup> = grouped
            .chunk_by(|a, b| a.0 == b.0)
            .map(|class| {
                let twins = class.iter().map(|&(_, main)| exposure.twin(context, main));
                group(context, twins.collect(), &strict)
            })
            .collect();
        groups.sort_by_key(|group| (Reverse(group.saved_bytes()), group.members[0].function));
        log::info!("{} shapes, {} groups", shapes.len(), groups.len());
        Self {
            collectors: Collectors::of(context, &groups, &shapes),
            groups,
            not_understood,
            already_shared: SharedCode::of(context),
        }
    }

    /// The sum of one figure over all groups.
    pub fn total(&self, figure: impl Fn(&TwinGroup) -> u64) -> u64 {
        self.groups.iter().map(figure).sum()
    }
}

fn node(id: FunctionId) -> u32 {
    id.index() as u32
}

/// The classes of functions if addresses may merge, and if they may not.
fn classify(context: &BinaryContext<'_>, shapes: &[Shape]) -> (Partition, Partition) {
    let mut sorted: Vec<&Shape> = shapes.iter().collect();
    sorted.par_sort_by(|a, b| a.compare(b));
    let merged = settle(context, sorted.chunk_by(|a, b| a.compare(b).is_eq()));

    let class = |shape: &Shape| merged.class_of(node(shape.main));
    let by_identity = |a: &&Shape, b: &&Shape| {
        (class(a).cmp(&class(b))).then_with(|| addresses(a).cmp(addresses(b)))
    };
    sorted.par_sort_by(by_identity);
    let strict = settle(context, sorted.chunk_by(|a, b| by_identity(a, b).is_eq()));
    (merged, strict)
}

/// Splits classes of equal shapes until the members of each name the same classes.
fn settle<'s>(
    context: &BinaryContext<'_>,
    classes: impl Iterator<Item = &'s [&'s Shape]>,
) -> Partition {
    let classes = Vec::from_iter(classes.filter(|class| class.len() > 1));
    let nodes = (classes.iter()).map(|class| class.iter().map(|shape| node(shape.main)));
    let mut partition = Partition::new(context.functions().len(), nodes);
    let twins = classes.iter().copied().flatten();
    partition.refine(twins.map(|it| (node(it.main), it.links.iter().map(|link| node(link.0)))));
    partition
}

/// The functions whose addresses a shape computes.
fn addresses(shape: &Shape) -> impl Iterator<Item = FunctionId> {
    let links = shape.links.iter();
    links.filter_map(|&(to, usage)| (usage == Use::Address).then_some(to))
}

fn group(context: &BinaryContext<'_>, mut members: Vec<Twin>, strict: &Partition) -> TwinGroup {
    // A member whose address is taken must stay anyway, so it is the one to keep.
    let mut kept = FxHashMap::default();
    for twin in members.iter().filter(|twin| twin.address_taken) {
        kept.entry(strict.class_of(node(twin.function)))
            .or_insert(twin.function);
    }
    for twin in members.iter_mut().filter(|twin| !twin.address_taken) {
        let class = strict.class_of(node(twin.function));
        let survivor = *kept.entry(class).or_insert(twin.function);
        twin.folds_safely_into = (survivor != twin.function).then_some(survivor);
    }
    let family = context.function(members[0].function).family();
    TwinGroup {
        size: family.map(|member| member.size()).sum(),
        members,
    }
}
