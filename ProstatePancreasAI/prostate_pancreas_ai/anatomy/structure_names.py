"""What people call the structures: in common languages, in radiotherapy (TG-263) and in TotalSegmentator.

Letter case, accents, spaces and punctuation do not count. Names are separated by commas.
"""

NAMES = {
    "gland": """prostate, whole gland, wg, prostate gland, whole prostate, total prostate, prostata, prostaat, prostat,
        glande prostatique, glandula prostatica, prostatadrüse, gesamte prostata, stercz, gruczoł krokowy, eturauhanen,
        простата, предстательная железа, 前列腺, 前立腺, 전립선""",
    "peripheral_zone": """pz, zp, peripheral, periphere zone, zone périphérique, zona periférica, perifere zone,
        perifer zon, strefa obwodowa, периферическая зона, 外周带, 外周区, 辺縁域, 말초대""",
    # The transition zone stands for the central gland wherever the central zone and the stroma are not drawn.
    "central_gland": """cg, tz, zt, transition, transition zone, transitional zone, non pz, inner gland, tz cz, cz tz,
        transitionalzone, transitionszone, übergangszone, zentrale drüse, zone de transition, zone transitionnelle,
        glande centrale, zona de transición, zona transicional, zona de transição, glándula central,
        zona di transizione, ghiandola centrale, transitiezone, overgangszone, strefa przejściowa, переходная зона,
        транзиторная зона, 移行带, 移行区, 中央腺体, 中央腺, 移行域, 이행대""",
    "central_zone": """cz, zc, zentrale zone, zone centrale, zona central, zona centrale, centrale zone,
        центральная зона, 中央带, 中心域""",
    "anterior_stroma": """afs, afms, sfma, efma, fibromuscular stroma, anterior fibromuscular stroma,
        anteriores fibromuskuläres stroma, stroma fibromusculaire antérieur, estroma fibromuscular anterior,
        stroma fibromuscolare anteriore, 前纤维肌肉基质""",
    "pancreas": """parenchyma, pancreas parenchyma, pancreatic parenchyma, pankreas, bauchspeicheldrüse, alvleesklier,
        bukspottkörtel, trzustka, поджелудочная железа, 胰腺, 膵臓, 췌장""",
    "pancreas_head": "pancreatic head, head of pancreas, pankreaskopf, tête du pancréas, 胰头",
    "pancreas_body": "pancreatic body, body of pancreas, pancreas neck, pancreatic neck, pankreaskorpus, 胰体",
    "pancreas_tail": "pancreatic tail, tail of pancreas, pankreasschwanz, queue du pancréas, 胰尾",
    "tumor": """tumour, mass, lesion, lesions, cancer, carcinoma, index lesion, finding, candidate, pca, cspca, pdac,
        pnet, gtv, gtvp, gtvt, gtv primary, dil, gtv dil, gtv pancreas, pancreas gtv, pancreas tumor, pancreas tumour,
        pancreas lesion, pancreas mass, pancreas cancer, pancreas cyst, pancreatic tumor, pancreatic tumour,
        pancreatic lesion, pancreatic mass, pancreatic cancer, pancreatic cyst, prostatic lesion, prostatic cancer,
        prostatic tumor, prostatic tumour, prostatic mass, neoplasm, neoplasm primary, pirads, läsion, laesion,
        herd, raumforderung, karzinom, tumeur, lesione, tumore, lesão, laesie, опухоль, очаг, 肿瘤, 病灶, 腫瘍, 종양""",
    "seminal_vesicles": """sv, svs, seminal vesicle, seminalves, samenblasen, vésicules séminales, vesículas seminales,
        vescicole seminali, 精囊""",
    "urethra": "prostatic urethra, urethra prostatc, harnröhre, urètre, uretra, 尿道",
    "pancreatic_duct": "main pancreatic duct, mpd, duct, pancreas duct, wirsung, pankreasgang, 胰管",
    "bile_duct": "cbd, bile duct, bileduct common, ductus choledochus, 胆总管",
    "aorta": "a aorta, aorte, abdominal aorta",
    "celiac_trunk": "celiac artery, celiac axis, coeliac trunk, coeliac artery, a celiac, truncus coeliacus",
    "superior_mesenteric_artery": "sma, a mesenteric s, arteria mesenterica superior",
    "hepatic_artery": "cha",
    "splenic_artery": "a splenic",
    "inferior_vena_cava": "ivc, postcava, v venacava i, vena cava inferior",
    "portal_vein": "v portal, pfortader, vena portae",
    "splenic_vein": "v splenic",
    "portal_vein_and_splenic_vein": "portal and splenic vein, portal splenic vein",
    "superior_mesenteric_vein": "smv, v mesenteric s, vena mesenterica superior",
}

# Words that say who drew a structure or on what, and nothing about what it is.
FILLERS = {
    *("oar", "roi", "voi", "mask", "label", "seg", "segmentation", "contour", "volume", "the"),
    *("manual", "auto", "ai", "gt", "ref", "reference", "final", "copy", "mr", "mri", "ct", "t2", "t2w", "adc", "dwi"),
}
