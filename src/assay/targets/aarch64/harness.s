// Runs under QEMU and obeys commands on its input: each is a system call's number and six arguments.
// Every call of the kernel is made by a fork, so none can leave anything to the next.
// emulator.py defines the capital names, and the layout of CONTROL.

        .equ    READ, 63
        .equ    WRITE, 64
        .equ    EXIT, 94
        .equ    MUNMAP, 215
        .equ    CLONE, 220
        .equ    WAIT, 260

        .text
        .globl  _start
_start: sub     sp, sp, #64
next:   mov     x8, #READ
        mov     x1, sp
        mov     x2, #56
        bl      transfer
        ldp     x8, x0, [sp]
        ldp     x1, x2, [sp, #16]
        ldp     x3, x4, [sp, #32]
        ldr     x5, [sp, #48]
        sub     x9, x8, #READ
        cmp     x9, #WRITE - READ
        b.hi    1f
        bl      transfer
        b       next
1:      svc     #0
        tbnz    x0, #63, fail
        cmp     x8, #CLONE
        b.ne    next
        cbz     x0, child
        mov     x8, #WAIT
        mov     x1, #0
        mov     x2, #0
        mov     x3, #0
        svc     #0
        b       next

// All x2 bytes at x1, from the input or to the output.
transfer:
        sub     x0, x8, #READ
        svc     #0
        cmp     x0, #0
        b.le    fail
        add     x1, x1, x0
        subs    x2, x2, x0
        b.ne    transfer
        ret
fail:   mov     x8, #EXIT
        mov     x0, #1
        svc     #0

child:  mov     x0, #THREAD_DATA
        msr     tpidr_el0, x0
        mov     x8, #MUNMAP
        mov     x0, #HARNESS
        mov     x1, #ENTER - HARNESS
        b       1f
// QEMU would not log a jump into the code above, which it has translated. So that code removes itself.
        .org    ENTER - HARNESS - 4
1:      svc     #0

        mov     x0, #CONTROL
        .irp    n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        ldr     q\n, [x0, #256 + 16 * \n]
        .endr
        ldr     x1, [x0, #8 * 31]
        mov     sp, x1
        .irp    n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,0
        ldr     x\n, [x0, #8 * \n]
        .endr
        br      x16

        .org    LEAVE - HARNESS
        mov     x1, #CONTROL
        .irp    n, 0,19,20,21,22,23,24,25,26,27,28,29
        str     x\n, [x1, #8 * \n]
        .endr
        .irp    n, 0,8,9,10,11,12,13,14,15
        str     q\n, [x1, #256 + 16 * \n]
        .endr
        mov     x2, sp
        mrs     x3, fpcr
        stp     x3, x2, [x1, #8 * 30]
        mov     x8, #EXIT
        svc     #0

// The handler of every fault: keeps the signal, the address and the program counter.
        .org    FAULT - HARNESS
        ldr     x1, [x1, #16]
        ldr     x2, [x2, #440]
        mov     x3, #CONTROL
        stp     x0, x1, [x3]
        str     x2, [x3, #16]
        mov     x8, #EXIT
        svc     #0
