//! Tells a program's own ASan, TSan or Valgrind what a pool does with its memory.
//!
//! The ordinary library does this: the sanitizers' functions are weak symbols, which are null in a
//! program without them, and a request to Valgrind does nothing on a real processor.

use std::ops::Range;

use once_cell::race::OnceBool;

use super::process::Once;

type OnBytes = Option<extern "C" fn(start: usize, size: usize)>;
type OnWord = Option<extern "C" fn(address: usize)>;

/// Defines `HOOKS` in assembly, since stable Rust cannot declare a weak symbol.
macro_rules! hooks {
    ($($name:ident: $kind:ty),* $(,)?) => {
        #[repr(C)]
        struct Hooks { $($name: $kind),* }

        std::arch::global_asm!(
            ".pushsection .data.rel.ro.tensormem_hooks, \"aw\"",
            ".balign 8",
            ".globl tensormem_hooks",
            ".hidden tensormem_hooks",
            "tensormem_hooks:",
            $(concat!(".weak __", stringify!($name), "\n.quad __", stringify!($name)),)*
            ".popsection",
        );
    };
}

hooks! {
    asan_poison_memory_region: OnBytes,
    asan_unpoison_memory_region: OnBytes,
    lsan_register_root_region: OnBytes,
    lsan_unregister_root_region: OnBytes,
    tsan_acquire: OnWord,
    tsan_release: OnWord,
}

// SAFETY: the loader fills it in, and its functions change nothing but their tool's own records.
unsafe extern "C" {
    #[link_name = "tensormem_hooks"]
    safe static HOOKS: Hooks;
}

/// When TSan has instrumented this code too, it is to judge the locks and thread caches for itself.
const SHOWS_LOCKS: bool = !cfg!(sanitize_thread);

/// The numbers of valgrind.h and memcheck.h, which are part of Valgrind's ABI.
#[derive(Clone, Copy)]
enum Valgrind {
    CreatePool = 0x1303,
    PoolAlloc = 0x1305,
    PoolFree = 0x1306,
    MakeNoAccess = 0x4d43_0000,
}

impl Valgrind {
    /// The answer is 0 unless the tool that runs the program knows the request.
    fn ask(self, [first, second, third]: [usize; 3]) -> usize {
        let (request, mut answer) = ([self as usize, first, second, third, 0, 0], 0);
        // SAFETY: the rotations add up to none, and Valgrind only reads the request.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                inout("rdx") answer, in("rax") &request, options(nostack),
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(
                "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
                "orr x10, x10, x10",
                inout("x3") answer, in("x4") &request, options(nostack),
            );
        }
        answer
    }
}

/// Any address of ours will do to name the one pool that Valgrind knows of.
fn pool_name() -> usize {
    (&raw const HOOKS).addr()
}

/// Not Valgrind's profilers, which are to measure the usual paths.
fn has_memcheck() -> bool {
    static HAS: OnceBool = OnceBool::new();
    static HAS_POOL: Once = Once::new();
    extern "C" fn create_pool() {
        Valgrind::CreatePool.ask([pool_name(), 0, 0]);
    }
    HAS.get_or_init(|| {
        HAS_POOL.call(create_pool);
        Valgrind::MakeNoAccess.ask([pool_name(), 0, 0]) != 0
    })
}

/// Whether a tool catches accesses outside live blocks.
pub(crate) fn checks_bounds() -> bool {
    HOOKS.asan_poison_memory_region.is_some() || has_memcheck()
}

/// Whether any tool needs every block to pass through a pool.
pub(crate) fn is_present() -> bool {
    watches_locks() || checks_bounds()
}

pub(super) fn watches_locks() -> bool {
    SHOWS_LOCKS && HOOKS.tsan_acquire.is_some()
}

fn tell(hook: OnBytes, bytes: &Range<usize>) {
    hook.inspect(|hook| hook(bytes.start, bytes.len()));
}

/// Host memory that no block covers.
pub(crate) fn forbid(bytes: Range<usize>) {
    tell(HOOKS.asan_poison_memory_region, &bytes);
    Valgrind::MakeNoAccess.ask([bytes.start, bytes.len(), 0]);
}

/// A new block of host memory, with no contents yet.
pub(crate) fn allocated(block: Range<usize>) {
    tell(HOOKS.asan_unpoison_memory_region, &block);
    Valgrind::PoolAlloc.ask([pool_name(), block.start, block.len()]);
}

pub(crate) fn freed(block: Range<usize>) {
    tell(HOOKS.asan_poison_memory_region, &block);
    Valgrind::PoolFree.ask([pool_name(), block.start, 0]);
}

/// Memory that goes back to the kernel. ASan would keep our marks for whoever maps it next.
pub(crate) fn forget(bytes: Range<usize>) {
    tell(HOOKS.asan_unpoison_memory_region, &bytes);
}

/// Has the leak checker look for pointers in a mapping, or else what a tensor points to would seem lost.
pub(crate) fn mapped(pages: Range<usize>) {
    tell(HOOKS.lsan_register_root_region, &pages);
}

/// The pages are just those that [`mapped`] was told of.
pub(crate) fn unmapped(pages: Range<usize>) {
    tell(HOOKS.lsan_unregister_root_region, &pages);
}

/// TSan cannot see our locks. They are what orders a block's next user after its last.
#[inline(always)]
pub(super) fn locked<T>(lock: &T) {
    order(HOOKS.tsan_acquire, lock);
}

#[inline(always)]
pub(super) fn unlocking<T>(lock: &T) {
    order(HOOKS.tsan_release, lock);
}

#[inline(always)]
fn order<T>(hook: OnWord, lock: &T) {
    #[cold]
    #[inline(never)]
    fn call(hook: extern "C" fn(usize), address: usize) {
        hook(address);
    }
    if SHOWS_LOCKS && let Some(hook) = hook {
        call(hook, std::ptr::from_ref(lock).addr());
    }
}
