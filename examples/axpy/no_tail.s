// Wrong: 62 rounds of sixteen cover 992 of the 1,003 floats, and the last eleven are left as they were.
        .text
        .globl  kernel
kernel: mov     x2, #62
1:      ld1     {v1.4s-v4.4s}, [x0], #64
        ld1     {v16.4s-v19.4s}, [x1]
        fmla    v16.4s, v1.4s, v0.s[0]
        fmla    v17.4s, v2.4s, v0.s[0]
        fmla    v18.4s, v3.4s, v0.s[0]
        fmla    v19.4s, v4.4s, v0.s[0]
        st1     {v16.4s-v19.4s}, [x1], #64
        subs    x2, x2, #1
        b.ne    1b
        ret
