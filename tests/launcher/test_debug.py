"""The kernel debugger, driven by scripts, at a terminal and from gdb. Values are worked out from programs/debuggee.cu."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = Path(__file__).parent / "programs/debuggee.cu"
LINE = {text.split("// @")[1]: n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "// @" in text}
PROMPT = "(cudaemu) "
either_build = pytest.mark.parametrize("build", ["-G", "-lineinfo"])


def result(t, order=4, scale=3):
    """What tour() stores."""
    fibonacci = [0, 1, 1, 2, 3, 5][order]
    return int((63 - t) ** 2 + fibonacci + (t % 3 * t + t % 3 + 1) - 3 + (1 + t % 2 * scale) / 2)


@pytest.fixture(scope="session")
def programs(launcher, tmp_path_factory):
    """By build. The one with -G is linked with the library."""
    folder = tmp_path_factory.mktemp("debuggees")
    library = launcher.resolve().parents[1] / "lib"
    flags = {"-G": [f"-L{library}", "-Xlinker", f"-rpath={library}", "-lcudaemu"], "-lineinfo": []}
    for build, linking in flags.items():
        subprocess.run(["nvcc", "-g", build, "-arch=compute_90", SOURCE, "-o", folder / build[1:], *linking], check=True)
    return {build: folder / build[1:] for build in flags}


def converse(command, lines, folder):
    """Gives the answer to each line, and the exit status."""
    done = subprocess.run(
        command, input="\n".join(lines), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=folder, timeout=120
    )
    return [part.partition("\n")[2] for part in done.stdout.split(PROMPT)[1:]], done.returncode


@pytest.fixture
def check(launcher, programs, tmp_path):
    """Runs a script, in which each command is followed by patterns, after ` => `, that its answer must hold in order.

    `@mark` stands for that line's number, and `...` for anything. A command with no pattern must not fail.
    """

    def run(build, script, *options, status=0, program=None):
        script = re.sub(r"(?<!\])@([a-z]+)", lambda found: str(LINE.get(found[1], found[0])), script)
        steps = [line.strip().split(" => ") for line in script.strip().splitlines()]
        command = [launcher, "debug", *options, program or programs[build]]
        answers, ended = converse(command, [step[0] for step in steps], tmp_path)
        assert len(answers) == len(steps), answers
        for (typed, *wanted), answer in zip(steps, answers, strict=True):
            pattern = ".*".join(r"\s+".join(map(re.escape, part.split())) for each in wanted for part in each.split("..."))
            assert re.search(pattern + (r"(?![\w.])" if wanted else ""), answer, re.DOTALL), f"{typed}: {answer}"
            assert ("error" in answer) == ("error" in pattern), f"{typed}: {answer}"
            assert not answer.startswith("error") or answer.count("\n") == 1
        assert ended == status
        return answers

    return run


@either_build
def test_breakpoints_last_across_launches_and_runs(check, build):
    check(build, f"""
        break tour if blockIdx.x == 1 && threadIdx.x == 40 => Breakpoint 1 in tour<int, 64> at debuggee.cu:@first
        b debuggee.cu:@out if order == 5 && threadIdx.x == 7 => Breakpoint 2
        tbreak fibonacci => Temporary breakpoint 3 in fibonacci at debuggee.cu:@base
        tb square => Temporary breakpoint 4 in square<int> at debuggee.cu:@square
        run => starting tour => launch 1, block (0,0,0), thread (0,0,0) => Temporary breakpoint 4, square<int>
        bt => #0 square<int> => :@square (inlined) => #1 tour => :@store => #2 main () at debuggee.cu:@launch (host)
        continue => Temporary breakpoint 3, fibonacci (n=4)
        c => block (1,0,0), thread (40,0,0), warp 1, lane 8 => Breakpoint 1, tour => order=4, scale=3)
        c => launch 2, block (0,0,0), thread (7,0,0) => Breakpoint 2 => order=5, scale=5)
        info breakpoints => 1 breakpoint keep y => only if blockIdx.x == 1 => hit 1 time => 2 breakpoint
        disable 1
        condition 2 threadIdx.x == 9
        c => results {result(5, 5, 5)} {result(5)} => status 0
        ignore 2 1 => Will ignore
        r => launch 1, block (1,0,0), thread (9,0,0) => Breakpoint 2
        enable 1
        delete 2
        i b => 1 breakpoint keep y
        d
        i b => No breakpoints
        c => 2 launches checked, no findings
    """)  # fmt: skip


@either_build
def test_stepping_and_the_focus(check, build):
    check(build, """
        break @barrier
        run => __syncthreads();
        info cuda kernels => * 0 1 0 (2,1,1) (64,1,1) void tour<int, 64>
        info cuda warps => * 0 0xffffffff (0,0,0) running => 1 0xffffffff (32,0,0) not begun
        next => int mirrored
        print tile[1][61]@3 => {3721, 3844, 3969}
        info cuda warps => * 0 => running debuggee.cu:@load => 1 => ready debuggee.cu:@load
        delete
        cuda thread 5 => thread (5,0,0), warp 0, lane 5
        tbreak @atomic if threadIdx.x == 5
        c => atomicAdd
        info cuda warps => 0 0x55555555 (0,0,0) ready, diverged => * 0 0xaaaaaaaa (1,0,0) running, diverged debuggee.cu:@atomic
        info cuda threads => (0,0,0) (4,0,0) (4,0,0) 1 ready => * (0,0,0) (5,0,0) (5,0,0) 1 running => (32,0,0) (63,0,0) 32
        info cuda lanes => (31,0,0) (31,0,0) 1 running
        lanes threadIdx.x * 2 => (0) 2 (4) 6 => (60) 62 => diverged
        step => halves[t] =
        n => int number
        p counter => = 263
        s => fibonacci (n=4) => if (n <= 1)
        n => int before
        s => fibonacci (n=3)
        backtrace => #0 fibonacci (n=3) => #1 fibonacci (n=4) at debuggee.cu:@recurse => #2 tour => :@call => #3 main
        up => #1 fibonacci (n=4)
        p n => = 4
        frame 2 => #2 tour => int number
        down 2 => #0 fibonacci (n=3)
        finish => Run till exit from #0 => fibonacci (n=4)
        fin => tour<int, 64>
        cuda block 1,0,0 thread 33,0,0 => block (1,0,0), thread (33,0,0), warp 1, lane 1 => tour<int, 64>
        p blockIdx.x * blockDim.x + threadIdx.x => = 97
        p gridDim => {x = 2, y = 1, z = 1}
        info cuda blocks => (0,0,0) 2 64 => * (1,0,0) 2 64 => 0 finished, 2 running
        cuda warp 0 lane 3 => block (1,0,0), thread (3,0,0) => int mirrored
        cuda thread => block (1,0,0), thread (3,0,0)
        next 30 => [Block (1,0,0), thread (3,0,0) has exited]
        quit => ended from the debugger
    """, status=69)  # fmt: skip


@either_build
def test_memory_registers_and_code(check, build):
    answers = check(build, f"""
        list fibonacci => @base if (n <= 1) return n;
        list @first,@first => @first int t = threadIdx.x;
        start => Stopped in tour => int t = threadIdx.x;
        cuda thread 9
        disassemble => PTX of void tour => debuggee.cu:@first int t => => ... %tid.x; => bar.sync 0;
        info args => order = 4 scale = 3
        tbreak @out if threadIdx.x == 9
        c
        info registers => %r1 0x9 9
        p $r1 + %r1 => = 18
        stepi => =>
        nexti 2 => => ... =>
        list => @out out[blockIdx.x
        info locals => tile = {{{{0 <repeats 64 times>}}, {{0, 1, 4, 9,
        whatis tile => int [2][64]
        p halves[8]@2 => {{0.5, 2}}
        p sizeof(halves) => = 256
        p table::weights => {{1, 2, 3, 4}}
        p/x tile[1][16] => 0x100
        p *(@shared int*)((long)&tile[1][7] & 0xffff) => = 49
        x/3dw &tile[1][2] => : 4 9 16
        x/2xb &counter => : 0x07 0x04
        x/3f (float*)particles + 11 => : 1.5 2 3
        set var counter = 40
        set counter += 2
        display counter => 1: counter = 42
        p $1 * 2 + counter => = 78
        undisplay 1
        display/x counter => 2: /x counter = 0x2a
        undisplay
        set var ((int*)particles)[14] = 17
        help x => show memory
        watch out[69] => Watchpoint 2: out[69]
        c => Old value = 0 New value = {result(5) + 20} => by block (1,0,0), thread (5,0,0) at debuggee.cu:@out
        p out[68]@2 => {{{result(4) + 20}, {result(5) + 20}}}
        p out[5] => = {result(5) + 20}
        delete
        watch out[37]
        c => Old value = {result(37)} New value = {result(37, 5, 5) + 20} => thread (37,0,0) => launch 2
        watch tile[0][0]
        c => Watchpoint 4 is deleted => status 0
    """)  # fmt: skip
    assert ("-G would add" in answers[2]) == (build == "-lineinfo")


def test_variables_have_their_names_and_types(check):
    check("-G", f"""
        break @loop if t == 5
        run
        p mirrored => <not set yet>
        watch multiples[2]
        c => New value = 13 => thread (5,0,0) at debuggee.cu:@loop
        delete
        next => square(t)
        step => square<int> (x=5)
        next => return product;
        info locals => product = 25
        tbreak add if amount > 2 && threadIdx.x == 5
        c => Sum::add (this=0x => amount=3)
        p *this => {{total = 1}}
        p total => = 1
        finish
        info locals => multiples = {{1, 7, 13}} => sum = {{total = 4}} => t = 5 => mirrored = {58 * 58}
        lanes mirrored => ({63 * 63}) {62 * 62}
        p particles[1] => {{<Base> = {{tag = -2}}, at = {{x = 1.5, y = 2, z = 3}}, id = -3, live = 1, colour = Blue,
        p (particles + 1)->at.z * particles[1].tag => = -6
        p particles[1].colour == Blue && particles->colour != Green => true
        p &particles->mass[1] => (double *)
        whatis particles => const Particle *
        ptype particles => float3 at; int id : 7;
        p &t => error: it is in a register
        set var mirrored = 1000
        set var multiples[2] = 200
        set var order = 3
        set var particles[1].id = -10
        p particles[1].live => = 1
        tbreak @call
        c
        cuda lane 5
        step => fibonacci (n=3)
        finish => Value returned is $ ... = 2
        tbreak @out if t == 32
        watch number => Watchpoint 6
        delete 6
        tbreak tour if blockIdx.x == 1
        delete 5
        c
        p out[5] => = {1000 + 2 + 200 - 10 + 2}
    """)  # fmt: skip


@either_build
def test_a_finding_stops_at_the_access(check, build):
    check(build, """
        run overrun => out-of-bounds write => block (60000,0,0), thread (0,0,0) => Stopped in overrun => :@overrun
        p data[count - 1] + blockIdx.x => = 3899999
        c => status 66
        run race => race on cell[0] => thread (1,0,0) reads => (0,0,0) had written debuggee.cu:@write => (1,0,0) => :@read
        p cell[0]@2 => {100, 101}
        c => 1 finding
        run late-race => block (29000,0,0) => use run again
        run => focus to launch 1, block (29000,0,0), thread (1,0,0) => :@read
        kill => 1 finding; the run is incomplete
        run wild => invalid address => Stopped in wild (pointer=0x10)
        next => error: this fault has ended the launch
        c => status 3
    """, status=3)  # fmt: skip


def test_nested_inlining_scoped_enums_lambdas_and_clusters(check):
    check("-G", """
        break debuggee.cu:exchange => Breakpoint 1 in exchange at debuggee.cu:@cluster
        break other.cu:exchange => error: there is no kernel or device function exchange in other.cu
        run exchange => job=...) at debuggee.cu:@cluster
        delete
        p job => {coat = paint::Coat::Thick, brush = paint::Brush::Thin}
        p (int)job.coat + (int)Brush::Thin + (int)paint::Coat::Thin => = 210
        p sizeof(paint::Job) => = 8
        tbreak @clear if job.coat == paint::Coat::Thick
        c
        next => const unsigned at
        next => cluster.sync();
        next => give(at);
        step => operator() => :@give
        p cell[3] => = 7
        watch cell[3]
        c => Old value = 7 New value = 203 => by block (1,0,0), thread (28,0,0) at debuggee.cu:@give
    """)  # fmt: skip


def test_a_finding_with_no_thread_stops_too(check):
    check("-lineinfo", """
        run host => cudaFree => debuggee.cu:@free => Stopped with no thread in focus]
        bt => error: no kernel is stopped
        step => Stopped in wild
        c => status 66
        run streams => race between wild() => Stopped after both sides
        c => status 66
        run host
        kill => 1 finding; the run is incomplete
    """, status=66)  # fmt: skip


def test_a_finding_is_printed_once_in_each_place(check, cudaemu, programs):
    for scenario, headline in ("race", "race on cell"), ("host", "cudaemu: cudaFree"):
        assert "".join(check("-lineinfo", f"run {scenario}\nc", status=66)).count(headline) == 1
        apart = cudaemu("debug", programs["-lineinfo"], scenario, input="run\nc\n")
        assert apart.stdout.count(headline) == apart.stderr.count(headline) == 1


@either_build
def test_bad_input_gets_one_line_and_changes_nothing(check, build):
    check(build, """
        brek tour => error: there is no command 'brek'; the nearest is break
        info cuda => error: info cuda needs one of kernels, blocks
        break fibonaci => error: ... the nearest is fibonacci
        break debugee.cu:3 => error: ... the nearest is debuggee.cu
        break 999 => error: there is no device code at debuggee.cu:999; the nearest is
        break tour if ordre == 1 => error: ... the nearest is order
        break tour if (order => error: expected ')' at the end
        next => error: the program is not running
        run < nowhere => error: cannot open nowhere
        break @out if threadIdx.x == 3
        run
        delete 7 => error: there is no breakpoint 7; the nearest is 1
        print tyle => error: ... the nearest is tile
        print threadIdx.w => error: uint3 has no member w
        print *(int*)8 => error: cannot access memory at 0x8
        print out[128] => error: ... just past the end of a 512-byte cudaMalloc allocation
        print out[0]@100000000 => cannot access memory
        set var out[-1] = 1 => error: ... 4 bytes before the start
        x/4x 0 => error: cannot access memory at 0x0
        print 1 / 0 => error: division by zero
        cuda thread 64 => error: ... the nearest is (63,0,0)
        cuda block 0,1,0 => error: ... the nearest is (0,0,0)
        cuda thread 40 => error: thread (40,0,0) has exited; the nearest that is alive is (31,0,0)
        frame 5 => error: there is no device frame 5
        frame => #0 tour => :@out
        cuda thread => block (0,0,0), thread (3,0,0)
    """)  # fmt: skip


def test_the_same_commands_reach_the_same_state(check):
    script = "break @out if blockIdx.x == 1\nrun\ninfo cuda threads\ninfo registers\np counter\ncuda warp 0\nnext 3\nbt"
    assert check("-G", script, "--seed", "3") == check("-G", script, "--seed", "3")


def test_a_condition_reaches_a_distant_block(check):
    check("-lineinfo", """
        break overrun if blockIdx.x == 50000 && threadIdx.x == 33
        run overrun => block (50000,0,0), thread (33,0,0)
        info cuda blocks => Of 60001 blocks: 50000 finished, 1 running
        p data[49999 * 64] => = 3199936
        cuda block 59000 => block (59000,0,0), thread (33,0,0)
        cuda block 7 => error: block (7,0,0) has finished; the nearest that is running is (50000,0,0)
        c => status 0
    """, "--checks", "none")  # fmt: skip


def test_the_program_keeps_its_own_input_and_output(check, cudaemu, programs, tmp_path):
    (tmp_path / "in").write_text("A")
    check("-G", "run echo => read -1\nrun echo < in > out => status 0")
    assert (tmp_path / "out").read_text() == "starting echo\nread 65\n"
    assert "results" in cudaemu("debug", programs["-G"], input="break tour\n").stdout
    assert cudaemu("debug", "./nothing", input="").returncode == 2


def test_a_breakpoint_waits_for_a_program_behind_a_script(check, programs, tmp_path):
    script = tmp_path / "wrapper"
    script.write_text(f"#!/usr/bin/env python3\nimport subprocess\nsubprocess.run(['{programs['-G']}'])\n")
    script.chmod(0o755)
    check("-G", "break debuggee.cu:@out => pending\nrun => Breakpoint 1, tour\np order => = 4", program=script)


def test_a_linked_program_reads_the_configuration(programs, tmp_path):
    def run(settings, *arguments):
        (tmp_path / "configure.json").write_text(json.dumps({"trace": {"debugger": {"enabled": True, **settings}}}))
        command = [programs["-G"], *arguments]
        return subprocess.run(command, input="p blockDim.x\nc\n", capture_output=True, text=True, cwd=tmp_path, timeout=60)

    attached = run({"alwaysAttach": True, "kernelFilter": "^void tour"})
    assert attached.stderr.count("Stopped in tour") == 2 and "$1 = 64" in attached.stderr
    assert attached.stdout == f"starting tour\nresults {result(5, 5, 5)} {result(5)}\n"
    assert run({"alwaysAttach": True, "kernelFilter": "overrun"}).stderr == run({}).stderr == ""
    racy = run({}, "race")
    assert "Stopped in race" in racy.stderr and racy.returncode == 66


def test_a_terminal_has_completion_history_editing_and_interrupts(launcher, programs, tmp_path):
    child, terminal = pty.fork()
    if child == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.chdir(tmp_path)
        os.execve(launcher, [launcher, "debug", programs["-G"]], {**os.environ, "TERM": "xterm", "HOME": str(tmp_path)})

    def send(keys, wanted, prompts=True):
        os.write(terminal, keys.encode())
        seen = ""
        while not re.search(re.escape(wanted) + (r".*\(cudaemu\) $" if prompts else ""), seen, re.DOTALL):
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096).decode()
        time.sleep(0.05)  # The editor sets the terminal's mode around its prompt.

    try:
        send("", "help lists")
        send("tbr\tfibo\t\n", "Temporary breakpoint 1 in fibonacci")
        send("rint 6*7\x01p\n", "$1 = 42")
        send("run\n", "fibonacci (n=4)")
        send("\x1b[A\x1b[A\n", "$1 = 42")
        send("nonsense\x03p threadI\t.\t", "x  y  z", prompts=False)
        send("y + 1\n", "$2 = 1")
        send("next\n", "int before")
        send("\n", "return before")
        send("run spin\n", "starting spin", prompts=False)
        time.sleep(0.5)
        send("\x03", "Interrupted in spin")
        send("set var state[0] = 1\n", "\n")
        send("c\n", "status 0")
        os.write(terminal, b"\x04")
        assert os.waitpid(child, 0)[1] == 0
    except BaseException:
        os.killpg(child, signal.SIGKILL)
        raise


def test_gdb_steps_over_the_host_and_into_a_kernel(programs, tmp_path):
    commands = [f"break debuggee.cu:{LINE['stream']}", "run", "next", "next", "step", "next", "print results[69]", "continue"]
    commands += ["delete", "run host", "backtrace"]
    command = ["gdb", "-nx", "-batch", "-x", ROOT / "tools/cudaemu-gdb.py", *(f"-ex={each}" for each in commands), programs["-G"]]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": tmp_path, "timeout": 120}
    shown = subprocess.run(command, input="print order * 100\ncontinue\n", **options).stdout
    assert re.findall(r"// @(\w+)", shown) == ["stream", "launch", "again", "first", "copy"], shown
    assert "$1 = 500" in shown and f"$1 = {result(5)}" in shown and f"results {result(5, 5, 5)} {result(5)}" in shown
    assert re.search(rf"cudaemu: cudaFree.*SIGTRAP.* in main [^\n]*debuggee.cu:{LINE['free']}", shown, re.DOTALL), shown


def test_the_walks_in_the_manual_are_true(launcher, tmp_path):
    """Each is a block that starts with shell commands. A line of `...` stands for any lines."""
    (tmp_path / "sdk_samples").symlink_to(ROOT / "sdk_samples")
    walks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/debugger.md").read_text(), re.DOTALL)
    assert len(walks) == 2
    for walk in walks:
        shell = "\n".join(re.findall(r"^\$ (.*)", walk, re.MULTILINE))
        typed = "\n".join(re.findall(r"^\(cudaemu\) (.*)", walk, re.MULTILINE))
        command = ["bash", "-c", f'exec 2>&1; PATH="{launcher.parent}:$PATH"\n{shell}']
        shown = subprocess.run(command, input=typed, stdout=subprocess.PIPE, text=True, cwd=tmp_path, timeout=300).stdout
        lines = [line for line in walk.splitlines() if not line.startswith("$ ")]
        parts = [r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n" for line in lines]
        assert re.fullmatch("".join(parts), shown), shown
