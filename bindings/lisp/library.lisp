;;;; Finds the C half of the binding, or builds it, and loads it.

(in-package #:runtime-prof)

(define-condition profiler-error (simple-error) ()
  (:documentation "A bad option, or a failure of the profiler. The message names the cause."))

(declaim (ftype (function (string &rest t) nil) fail))
(defun fail (control &rest arguments)
  (error 'profiler-error :format-control control :format-arguments arguments))

(declaim (ftype (function () (values string &optional)) build-library))
(defun build-library ()
  "Brings a build in ASDF's cache up to date with the checkout, and returns its directory."
  (let* ((source (asdf:system-source-directory "runtime-prof"))
         (cache (uiop:native-namestring
                 (asdf:apply-output-translations (uiop:subpathname source "native/")))))
    (multiple-value-bind (output errors status)
        (uiop:run-program (list "sh" (uiop:native-namestring (uiop:subpathname source "build.sh"))
                                cache (uiop:native-namestring sb-ext:*runtime-pathname*))
                          :output :string :error-output :output :ignore-error-status t)
      (declare (ignore errors))
      (unless (eql status 0)
        (fail "Could not build runtime-prof's C library in ~A:~%~A" cache output)))
    cache))

(declaim (ftype (function () (values (or null string) &optional)) chosen-directory))
(defun chosen-directory ()
  (uiop:getenvp "RUNTIME_PROF_LIBDIR"))

(declaim (type string *library-directory*))
(defvar *library-directory*
  (let ((installed (asdf:system-relative-pathname "runtime-prof" "libdir.txt")))
    (cond ((chosen-directory))
          ((probe-file installed) (uiop:read-file-line installed))
          (t (build-library))))
  "Where the library was when the system was loaded. A saved core looks there again.")

(declaim (type boolean *library-loaded*))
(defglobal *library-loaded* nil)

(declaim (ftype (function () (values &optional)) load-library))
(defun load-library ()
  (unless *library-loaded*
    (let ((file (format nil "~A/libruntime-prof-lisp.so"
                        (or (chosen-directory) *library-directory*))))
      ;; SBCL would refuse to start a core whose saved library has gone.
      (handler-case (load-shared-object (sb-ext:parse-native-namestring file) :dont-save t)
        (error (condition)
          (fail "~A~%Set RUNTIME_PROF_LIBDIR to the directory that holds it." condition))))
    (setf *library-loaded* t))
  (values))

;;; Now, so that the other files are compiled against functions that exist.
(load-library)
