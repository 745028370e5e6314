"""The native code that is the same for every network: the loop over steps, and the threads' hand-over.

A team is an array of 128-byte mailboxes. The first holds the team's size; each other holds a state and one share of a
kernel. The leader takes back any share that its thread has not begun, so a thread that gets no CPU delays nobody.
"""

MAILBOX_WORDS = 16  # two cache lines, which some processors fetch as a pair
_IDLE, _OFFERED, _TAKEN, DISMISSED = range(4)
_MAILBOX = "{i64, ptr, ptr, i64, i64, i64, [10 x i64]}"  # state, kernel, table, step, cursor, parts
_FIELDS = {"kernel": "ptr", "table": "ptr", "step": "i64", "cursor": "i64", "parts": "i64"}


def _pause(x86: bool) -> tuple[str, str]:
    """The declaration and the call of the hint that a thread is spinning."""
    if x86:
        return "declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"
    return "declare void @llvm.aarch64.hint(i32)", "call void @llvm.aarch64.hint(i32 1)"


def _fields(instruction: str) -> str:
    return "\n".join(
        f"%at_{name} = getelementptr {_MAILBOX}, ptr %mailbox, i64 0, i32 {number}\n"
        + instruction.format(name=name, kind=kind)
        for number, (name, kind) in enumerate(_FIELDS.items(), 1)
    )


def share_function(x86: bool) -> str:
    """Runs a kernel's parts on a team. Part of every step's module."""
    declaration, pause = _pause(x86)
    return f"""{declaration}
define internal void @share(ptr %team, ptr %kernel, ptr %table, i64 %step, i64 %cursor, i64 %most) nounwind noinline {{
start:
  %size = load i64, ptr %team
  %few = icmp ult i64 %size, %most
  %parts = select i1 %few, i64 %size, i64 %most
  br label %offers
offers:
  %to = phi i64 [1, %start], [%to_next, %offer]
  %offering = icmp ult i64 %to, %parts
  br i1 %offering, label %offer, label %own
offer:
  %mailbox = getelementptr {_MAILBOX}, ptr %team, i64 %to
  {_fields("store {kind} %{name}, ptr %at_{name}")}
  store atomic i64 {_OFFERED}, ptr %mailbox release, align 8
  %to_next = add i64 %to, 1
  br label %offers
own:
  call void %kernel(ptr %table, i64 %step, i64 %cursor, i64 0, i64 %parts)
  br label %collect
collect:
  %from = phi i64 [1, %own], [%from_next, %collected]
  %state = getelementptr {_MAILBOX}, ptr %team, i64 %from
  %collecting = icmp ult i64 %from, %parts
  br i1 %collecting, label %look, label %done
look:
  %seen = load atomic i64, ptr %state acquire, align 8
  switch i64 %seen, label %wait [i64 {_IDLE}, label %collected  i64 {_OFFERED}, label %withdraw]
wait:
  {pause}
  br label %look
withdraw:
  %attempt = cmpxchg ptr %state, i64 {_OFFERED}, i64 {_IDLE} acquire acquire
  %withdrawn = extractvalue {{i64, i1}} %attempt, 1
  br i1 %withdrawn, label %stand_in, label %look
stand_in:
  call void %kernel(ptr %table, i64 %step, i64 %cursor, i64 %from, i64 %parts)
  br label %collected
collected:
  %from_next = add i64 %from, 1
  br label %collect
done:
  ret void
}}"""


def _float_mode(x86: bool) -> tuple[str, str, str]:
    """Declarations, then code to flush denormal numbers to zero (they are very slow on many CPUs), and to undo that."""
    if x86:
        return (
            "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)",
            """%mode = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %mode)
  %usual = load i32, ptr %mode
  %flushing = or i32 %usual, 32832
  store i32 %flushing, ptr %mode
  call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
            "store i32 %usual, ptr %mode\n  call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
        )
    return (
        "declare i64 @llvm.aarch64.get.fpcr()\ndeclare void @llvm.aarch64.set.fpcr(i64)",
        """%usual = call i64 @llvm.aarch64.get.fpcr()
  %flushing = or i64 %usual, 16777216
  call void @llvm.aarch64.set.fpcr(i64 %flushing)""",
        "call void @llvm.aarch64.set.fpcr(i64 %usual)",
    )


def runtime_module(x86: bool) -> str:
    """`run` takes steps from `*progress` up to `stop`. `steps` holds a function and its table for the full batch, and
    another pair for the short one. A pass has `per_pass` steps, and the next starts `line` further on in the order.
    """
    (pause_declaration, pause), (mode_declarations, flush, restore) = _pause(x86), _float_mode(x86)
    return f"""{pause_declaration}
{mode_declarations}
define i32 @run(ptr %progress, i64 %stop, ptr %steps, i64 %per_pass, i64 %batch, i64 %line, ptr %team) nounwind {{
start:
  {flush}
  %first = load i64, ptr %progress
  %last_of_pass = sub i64 %per_pass, 1
  %movement = or i64 %last_of_pass, %line
  %moving = icmp ne i64 %movement, 0
  br label %check
check:
  %step = phi i64 [%first, %start], [%following, %advance]
  %last_table = phi ptr [null, %start], [%table, %advance]
  %more = icmp slt i64 %step, %stop
  br i1 %more, label %take, label %done
take:
  %pass = udiv i64 %step, %per_pass
  %within = urem i64 %step, %per_pass
  %pass_start = mul i64 %pass, %line
  %batch_start = mul i64 %within, %batch
  %cursor = add i64 %pass_start, %batch_start
  %short = icmp eq i64 %within, %last_of_pass
  %which = zext i1 %short to i64
  %at_function = getelementptr [2 x ptr], ptr %steps, i64 %which, i64 0
  %at_table = getelementptr [2 x ptr], ptr %steps, i64 %which, i64 1
  %function = load ptr, ptr %at_function
  %table = load ptr, ptr %at_table
  %new_run = icmp ne ptr %table, %last_table
  %new_rows = or i1 %new_run, %moving
  %fault = call i32 %function(ptr %table, i64 %step, i64 %cursor, i1 %new_run, i1 %new_rows, ptr %team)
  %fine = icmp eq i32 %fault, 0
  br i1 %fine, label %advance, label %done
advance:
  %following = add i64 %step, 1
  br label %check
done:
  %status = phi i32 [0, %check], [1, %take]
  store i64 %step, ptr %progress
  {restore}
  ret i32 %status
}}

define i32 @once(ptr %function, ptr %table) nounwind {{
start:
  %team = alloca i64
  store i64 1, ptr %team
  {flush}
  %fault = call i32 %function(ptr %table, i64 0, i64 0, i1 true, i1 true, ptr %team)
  {restore}
  ret i32 %fault
}}

define void @serve(ptr %team, i64 %part) nounwind {{
start:
  {flush}
  %mailbox = getelementptr {_MAILBOX}, ptr %team, i64 %part
  br label %look
look:
  %seen = load atomic i64, ptr %mailbox acquire, align 8
  switch i64 %seen, label %wait [i64 {DISMISSED}, label %done  i64 {_OFFERED}, label %claim]
wait:
  {pause}
  br label %look
claim:
  %attempt = cmpxchg ptr %mailbox, i64 {_OFFERED}, i64 {_TAKEN} acquire acquire
  %claimed = extractvalue {{i64, i1}} %attempt, 1
  br i1 %claimed, label %work, label %look
work:
  {_fields("%{name} = load {kind}, ptr %at_{name}")}
  call void %kernel(ptr %table, i64 %step, i64 %cursor, i64 %part, i64 %parts)
  store atomic i64 {_IDLE}, ptr %mailbox release, align 8
  br label %look
done:
  {restore}
  ret void
}}"""
