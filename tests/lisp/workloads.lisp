;;;; Programs whose profiles are known, for test_lisp.py.

(in-package #:cl-user)

(do-external-symbols (symbol '#:runtime-prof)
  (shadowing-import symbol))

(defvar *sink* nil)

(defmacro defleaf (name)
  `(defun ,name (turns)
     (declare (fixnum turns))
     (let ((x 1))
       (declare (type (unsigned-byte 32) x))
       (dotimes (i turns x)
         (setf x (logand (+ (* x 69069) 1) #xFFFFFFFF))))))

(defleaf heavy)
(defleaf light)

(defun three-to-one ()
  (let ((turns (+ 20000 (random 200000))))
    (+ (heavy (* 3 turns)) (light turns))))

(defun taken ()
  (let ((status (runtime-prof:command "status")))
    (parse-integer status :start (+ (search "samples=" status) 8) :junk-allowed t)))

(defmacro sampled ((samples &rest options) &body body)
  "Repeats BODY until it has the SAMPLES."
  `(handler-bind ((warning #'muffle-warning))
     (runtime-prof:with-profiling (,@options :sample-interval 0.0002)
       (loop ,@body (when (>= (taken) ,samples) (return))))))

(defun folded (&rest options)
  (apply #'runtime-prof:report :type :folded options))

;;; Almost nothing but calls and returns, of every kind.

(defun tiny (x) x)
(defun several (x) (values x x x x x))
(defun spread (a b c d e) (declare (ignore b c d e)) a)
(defun add (x) (1+ (+ x x)))
(defun calls-tiny (x) (tiny x) (tiny x) nil)
(defun calls-several (x) (several x) (several x) nil)
(defun calls-spread (x) (spread x x x x x) (spread x x x x x) nil)
(defun calls-object (function) (funcall function 1) (funcall function 2) nil)
(defun by-object (x) x)

(defun all-calls ()
  (dotimes (i 300000)
    (calls-tiny i) (calls-several i) (calls-spread i) (calls-object #'by-object) (add i)))

;;; C.

(defun calls-libm ()
  (let ((sum 0d0))
    (dotimes (i 100000 sum)
      (incf sum (alien-funcall (extern-alien "lgamma" (function double double)) (+ i 0.5d0))))))

(define-alien-callable compare int ((a system-area-pointer) (b system-area-pointer))
  (heavy 20000)
  (- (sb-sys:signed-sap-ref-32 a 0) (sb-sys:signed-sap-ref-32 b 0)))

(defun calls-qsort ()
  (with-alien ((numbers (array int 64)))
    (dotimes (i 64) (setf (deref numbers i) (random 1000)))
    (alien-funcall (extern-alien "qsort" (function void system-area-pointer size-t size-t
                                                   system-area-pointer))
                   (alien-sap numbers) 64 4 (alien-sap (alien-callable-function 'compare))))
  nil)

;;; Waiting.

(defvar *waits* (list 0 0))

(defmacro timed ((index) &body body)
  `(let ((start (now)))
     ,@body
     (incf (nth ,index *waits*) (- (now) start))))

(defun now ()
  (multiple-value-bind (seconds nanoseconds) (sb-unix::clock-gettime 1)
    (+ (* seconds 1000000000) nanoseconds)))

(defun dozes () (timed (0) (sleep 0.3)))

(defun polls (milliseconds)
  (let ((result 0))
    (timed (1)
      (setf result (alien-funcall (extern-alien "poll" (function int unsigned-long size-t int))
                                  0 0 milliseconds)))
    result))

;;; Allocation: a megabyte from each, in objects of very different sizes.

(defun conses () (dotimes (i 65536) (setf *sink* (cons i i))))
(defun small-vectors () (dotimes (i 1024) (setf *sink* (make-array 126))))
(defun large-vector () (setf *sink* (make-array 131070)) nil)
(defun long-lists (length) (dotimes (i (/ 65536 length)) (setf *sink* (make-list length))))
(defun beside-large () (setf *sink* (make-array 510)) nil)
(defun page-sized () (setf *sink* (make-array 4606)) nil)

(defun allocates ()
  (conses) (small-vectors) (large-vector) (long-lists 4096)
  (dotimes (i 32) (page-sized) (beside-large))) ; 1.125 MiB and 0.125 MiB

;;; The collector.

(defun churns ()
  (setf *sink* (loop repeat 20000 collect (make-array 10)))
  nil)

(defun make-function (name)
  "A fresh function in the moving part of the heap."
  (let ((sb-c::*compile-to-memory-space* :dynamic))
    (compile nil `(sb-int:named-lambda ,name () (heavy 1000000) nil))))

(defun collect-with-a-word-past-the-newest-code ()
  "The rest of a page of code holds garbage, and a stack may hold a stale pointer to it."
  (let* ((code (sb-kernel:fun-code-header (make-function 'newest)))
         (words (make-array 1 :element-type 'word)))
    (declare (dynamic-extent words))
    (sb-sys:with-pinned-objects (code)
      (let ((end (+ (logandc2 (sb-kernel:get-lisp-obj-address code) sb-vm:lowtag-mask)
                    (primitive-object-size code))))
        (setf (aref words 0) end)
        (dotimes (i 2) ; while the page is being filled, and once it is closed
          (when (and (plusp (mod end sb-vm:gencgc-page-bytes))
                     (zerop (sb-sys:sap-ref-word (sb-sys:int-sap end) 0)))
            (setf (sb-sys:sap-ref-word (sb-sys:int-sap end) 0) 1))
          (gc))))
    (plusp (aref words 0))))

(defun storm (seconds collections)
  "Three threads cons and run short-lived functions. Returns whether their data stayed intact."
  (let* ((deadline (+ (now) (* seconds 1000000000)))
         (count (list 0))
         (hook (lambda () (atomic-incf (car count)))))
    (push hook *after-gc-hooks*)
    (flet ((work ()
             (loop with kept = (loop for i below 5000 collect i)
                   do (churns)
                      (setf kept (copy-list kept))
                      (funcall (make-function 'short-lived))
                   until (and (>= (now) deadline) (>= (car count) collections))
                   finally (return (= (reduce #'+ kept) 12497500)))))
      (values (every #'sb-thread:join-thread
                     (loop repeat 3 collect (sb-thread:make-thread #'work)))
              (car count)))))

(defun bottomless (depth)
  (1+ (bottomless (1+ depth))))
